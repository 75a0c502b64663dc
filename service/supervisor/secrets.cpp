#include "service/supervisor/secrets.h"

#include <algorithm>

#include "service/config/file.h"
#include "service/log.h"
#include "service/supervisor/random.h"

namespace ssl2::supervisor {
namespace {

constexpr std::chrono::seconds kRenewalInterval{1};

std::string content_of(const config::Identity& named) {
  try {
    return config::read_file(named.certfile) + config::read_file(named.keyfile);
  } catch (const std::exception& error) {
    return error.what();
  }
}

std::string new_key() {
  constexpr std::size_t kKeyBytes = 32;
  return random_bytes(kKeyBytes);
}

}  // namespace

Secrets::Secrets(io::Loop& loop, WorkerPool& workers)
    : workers_(workers),
      next_key_(new_key()),
      current_key_(new_key()),
      previous_key_(new_key()),
      rotation_(loop),
      renewal_(loop) {}

void Secrets::configure(const Settings& settings, const std::vector<Credentials>& attached) {
  identities_ = settings.identities;
  last_seen_.clear();
  for (const auto& [identity, named] : identities_) {
    last_seen_[named.name] = identity.credential().certificates(0).parts(0) + identity.credential().key().parts(0);
  }
  watch_identities();
  for (const Credentials& caller : attached) grant_by_group(caller);
  keys_from_file_ = settings.ticket_keys;
  if (std::exchange(rotation_period_, settings.config.ticket_rotation) != settings.config.ticket_rotation) {
    rotate_at(handover::Clock::now() + rotation_period_);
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
  for (auto& [identity, named] : identities_) {
    const bool member = std::ranges::any_of(named.groups, [&](gid_t group) { return caller.is_in(group); });
    if (!member || std::ranges::count(identity.uids(), caller.uid) > 0) continue;
    identity.add_uids(caller.uid);
    gained = true;
  }
  return gained;
}

void Secrets::rotate_at(handover::Clock::time_point time) {
  next_rotation_ = time;
  rotation_.start(handover::time_until(time), [this] { rotate(); });
}

void Secrets::rotate() {
  previous_key_ = std::exchange(current_key_, std::exchange(next_key_, new_key()));
  rotate_at(handover::Clock::now() + rotation_period_);
  if (!keys_from_file_) distribute();
}

void Secrets::watch_identities() {
  if (identities_.empty()) return renewal_.cancel();
  renewal_.start(kRenewalInterval, [this] {
    if (std::ranges::count_if(identities_, [this](LoadedIdentity& loaded) { return renew(loaded); }) > 0) distribute();
    watch_identities();
  });
}

// Until new files are usable, as while a certificate is written but its key is not, the old ones stay.
bool Secrets::renew(LoadedIdentity& loaded) {
  const std::string content = content_of(loaded.named);
  if (std::exchange(last_seen_[loaded.named.name], content) == content) return false;
  try {
    *loaded.identity.mutable_credential() = load_identity(loaded.named).identity.credential();
  } catch (const std::exception& error) {
    log::warning(std::string("the old certificate stays for ") + error.what());
    return false;
  }
  log::info("renewed identity '" + loaded.named.name + "'");
  return true;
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
