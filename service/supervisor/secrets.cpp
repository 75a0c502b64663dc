#include "service/supervisor/secrets.h"

#include <algorithm>

#include "service/supervisor/random.h"

namespace ssl2::supervisor {
namespace {

std::string new_key() {
  constexpr std::size_t kKeyBytes = 32;
  return random_bytes(kKeyBytes);
}

}  // namespace

Secrets::Secrets(io::Loop& loop, WorkerPool& workers)
    : workers_(workers), next_key_(new_key()), current_key_(new_key()), previous_key_(new_key()), rotation_(loop) {}

void Secrets::configure(const Settings& settings, const std::vector<Credentials>& attached) {
  identities_ = settings.identities;
  for (const Credentials& caller : attached) grant_by_group(caller);
  keys_from_file_ = settings.ticket_keys;
  if (std::exchange(rotation_period_, settings.config.ticket_rotation) != settings.config.ticket_rotation) {
    rotation_.start(rotation_period_, [this] { rotate(); });
  }
  distribute();
}

void Secrets::admit(const Credentials& caller) {
  if (grant_by_group(caller)) distribute();
}

void Secrets::give_to(Worker& worker) const {
  proto::Order order;
  *order.mutable_ticket_keys() = ticket_keys();
  worker.tell(order);
  proto::Identities& identities = *order.mutable_identities();
  for (const LoadedIdentity& loaded : identities_) *identities.add_identities() = loaded.identity;
  worker.tell(order);
}

// Returns true if the user has gained an identity.
bool Secrets::grant_by_group(const Credentials& caller) {
  bool gained = false;
  for (auto& [identity, groups] : identities_) {
    const bool member = std::ranges::any_of(groups, [&](gid_t group) { return caller.is_in(group); });
    if (!member || std::ranges::count(identity.uids(), caller.uid) > 0) continue;
    identity.add_uids(caller.uid);
    gained = true;
  }
  return gained;
}

void Secrets::rotate() {
  previous_key_ = std::exchange(current_key_, std::exchange(next_key_, new_key()));
  rotation_.start(rotation_period_, [this] { rotate(); });
  if (!keys_from_file_) distribute();
}

void Secrets::distribute() const {
  for (Worker* worker : workers_.working()) give_to(*worker);
}

proto::TicketKeys Secrets::ticket_keys() const {
  if (keys_from_file_) return *keys_from_file_;
  proto::TicketKeys keys;
  for (const std::string* key : {&current_key_, &next_key_, &previous_key_}) keys.add_keys(*key);
  return keys;
}

}  // namespace ssl2::supervisor
