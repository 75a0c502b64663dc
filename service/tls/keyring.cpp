#include "service/tls/keyring.h"

#include <algorithm>

#include "service/failure.h"
#include "service/tls/credential.h"
#include "service/tls/ticket_sealer.h"

namespace ssl2::tls {
namespace {

constexpr std::size_t kMinTicketKeyBytes = 32;

std::shared_ptr<const Credential> load_identity(const proto::Identity& identity) {
  return std::make_shared<Credential>(identity.credential(), std::span<const Certificate>());
}

}  // namespace

Keyring::Keyring() : ticket_sealer_(std::make_shared<TicketSealer>(std::vector{random_bytes(kMinTicketKeyBytes)})) {}

void Keyring::set_ticket_keys(const proto::TicketKeys& keys) {
  const std::vector<std::string> secrets(keys.keys().begin(), keys.keys().end());
  if (secrets.empty() || std::ranges::any_of(secrets, [](auto& each) { return each.size() < kMinTicketKeyBytes; })) {
    throw Failure(proto::Error::OPTION, "at least one key is needed, each of 32 bytes or more", "ticket_keys");
  }
  ticket_sealer_ = std::make_shared<TicketSealer>(secrets);
}

void Keyring::set_identities(const proto::Identities& identities) {
  std::map<std::string, Entry> loaded;
  for (const proto::Identity& each : identities.identities()) {
    loaded[each.name()] = {load_identity(each), {each.uids().begin(), each.uids().end()}};
  }
  identities_ = std::move(loaded);
}

std::shared_ptr<const Credential> Keyring::identity(const std::string& name, std::uint32_t uid) const {
  const auto found = identities_.find(name);
  if (found == identities_.end() || std::ranges::count(found->second.uids, uid) == 0) {
    throw Failure(proto::Error::OPTION,
                  "the engine has no identity \"" + name + "\" that user " + std::to_string(uid) + " may use",
                  "identity");
  }
  return found->second.credential;
}

proto::OwnCertificate validate_identity(const proto::Identity& identity) {
  return load_identity(identity)->description();
}

}  // namespace ssl2::tls
