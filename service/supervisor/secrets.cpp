#include "service/supervisor/secrets.h"

#include <algorithm>
#include <ctime>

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

bool is_step_back(const LoadedIdentity& old, const LoadedIdentity& fresh) {
  return report::is_step_back(old.certificate, fresh.certificate, std::time(nullptr));
}

std::string refusal_of(const LoadedIdentity& fresh) {
  return "the old certificate stays for identity '" + fresh.named.name + "': its files hold " +
         report::describe(fresh.certificate, std::time(nullptr));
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

std::vector<std::string> Secrets::configure(const Settings& settings, const std::vector<Credentials>& attached) {
  std::vector<std::string> warnings = replace_identities(settings.identities);
  remind_of_expiry();
  watch_identities();
  for (const Credentials& caller : attached) grant_by_group(caller);
  keys_from_file_ = settings.ticket_keys;
  if (std::exchange(rotation_period_, settings.config.ticket_rotation) != settings.config.ticket_rotation) {
    rotate_at(handover::Clock::now() + rotation_period_);
  }
  distribute();
  std::ranges::move(expiry_warnings(identities_), std::back_inserter(warnings));
  return warnings;
}

// Returns a warning for each identity that keeps its old certificate.
std::vector<std::string> Secrets::replace_identities(std::vector<LoadedIdentity> fresh) {
  std::map<std::string, const LoadedIdentity*> running;
  for (const LoadedIdentity& loaded : identities_) running[loaded.named.name] = &loaded;
  std::vector<std::string> warnings;
  watches_.clear();
  for (LoadedIdentity& loaded : fresh) {
    proto::Credential& credential = *loaded.identity.mutable_credential();
    Watch& watch = watches_[loaded.named.name];
    watch.last_seen = credential.certificates(0).parts(0) + credential.key().parts(0);
    const LoadedIdentity* old = running[loaded.named.name];
    if (old != nullptr && is_step_back(*old, loaded)) {
      log::warning(warnings.emplace_back(refusal_of(loaded)));
      watch.waiting = loaded;
      credential = old->identity.credential();
      loaded.certificate = old->certificate;
    } else if (old == nullptr || old->certificate.fingerprint() != loaded.certificate.fingerprint()) {
      log::info(describe(loaded));
    }
  }
  identities_ = std::move(fresh);
  return warnings;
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
  for (auto& [identity, named, certificate] : identities_) {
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
    remind_of_expiry();
    watch_identities();
  });
}

// Until new files are usable, as while a certificate is written but its key is not, the old ones stay.
bool Secrets::renew(LoadedIdentity& loaded) {
  Watch& watch = watches_.at(loaded.named.name);
  const std::string content = content_of(loaded.named);
  if (std::exchange(watch.last_seen, content) != content) {
    watch.waiting.reset();
    try {
      watch.waiting = load_identity(loaded.named);
      if (is_step_back(loaded, *watch.waiting)) log::warning(refusal_of(*watch.waiting));
    } catch (const std::exception& error) {
      log::warning(std::string("the old certificate stays for ") + error.what());
    }
  }
  if (!watch.waiting || is_step_back(loaded, *watch.waiting)) return false;
  *loaded.identity.mutable_credential() = watch.waiting->identity.credential();
  loaded.certificate = watch.waiting->certificate;
  watch.waiting.reset();
  watch.reminder = {};
  log::info("renewed identity '" + loaded.named.name + "' with " +
            report::describe(loaded.certificate, std::time(nullptr)));
  return true;
}

void Secrets::remind_of_expiry() {
  for (const LoadedIdentity& loaded : identities_) {
    report::ExpiryReminder& reminder = watches_.at(loaded.named.name).reminder;
    if (reminder.is_due(loaded.certificate, std::time(nullptr))) log::warning(describe(loaded));
  }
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
