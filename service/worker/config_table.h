#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <variant>

#include "schemas/error.pb.h"
#include "service/tls/context.h"
#include "service/worker/account.h"

namespace ssl2::worker {

// The TLS configurations that one client has defined on this worker.
class ConfigTable {
 public:
  // Without this limit a client could fill the worker's memory with configurations.
  static constexpr std::size_t kMaxConfigs = ledger::kMaxConfigurations;

  ConfigTable(const Account& account, tls::Keyring& keyring) : account_(account), keyring_(keyring) {}

  // A configuration that does not compile is kept as its error, for the requests that are already on their way.
  void define(std::uint64_t id, const std::string& encoded);
  void drop(std::uint64_t id) { configs_.erase(id); }
  void clear() { configs_.clear(); }
  [[nodiscard]] std::size_t size() const { return configs_.size(); }
  // Throws Failure.
  [[nodiscard]] std::shared_ptr<const tls::Context> get(std::uint64_t id) const;

 private:
  const Account& account_;
  tls::Keyring& keyring_;
  std::unordered_map<std::uint64_t, std::variant<std::shared_ptr<const tls::Context>, proto::Error>> configs_;
};

}  // namespace ssl2::worker
