#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <variant>

#include "schemas/control.pb.h"
#include "service/tls/weak_cache.h"
#include "service/worker/account.h"
#include "service/worker/certificate_inventory.h"
#include "service/worker/config.h"

namespace ssl2::worker {

// The TLS configurations and trust stores that one client has defined on this worker.
// One that does not compile is kept as its error, for the requests that are already on their way.
class ConfigTable {
 public:
  // Without this limit a client could fill the worker's memory with configurations.
  static constexpr std::size_t kMaxConfigs = ledger::kMaxConfigurations;

  ConfigTable(const Account& account, tls::Keyring& keyring, CertificateInventory& inventory)
      : account_(account), keyring_(keyring), inventory_(inventory) {}
  ConfigTable(const ConfigTable&) = delete;
  ConfigTable& operator=(const ConfigTable&) = delete;
  ~ConfigTable() { clear(); }

  // These throw Failure. A `roots_id` of 0 leaves a configuration with the roots that it holds itself.
  void define_roots(std::uint64_t id, const std::string& encoded);
  void define(std::uint64_t id, const std::string& encoded, std::uint64_t roots_id,
              tls::IdentitiesNeeded needed = tls::IdentitiesNeeded::now);
  void load(const proto::LoadConfig& request, std::uint64_t roots_id);
  [[nodiscard]] std::shared_ptr<const Config> get(std::uint64_t id) const { return find<Config>(id); }

  // Those of one of its hosts, or of its base for the empty name. None if the id names no configuration.
  [[nodiscard]] proto::ConfigCertificates certificates(std::uint64_t id, const std::string& host = {}) const;

  void drop(std::uint64_t id);
  void clear();
  [[nodiscard]] std::size_t count_configurations() const;

  // The steps of the calls above, from which a worker's successor builds the table again.
  using Entry = std::variant<std::shared_ptr<Config>, std::shared_ptr<const TrustStore>, proto::Error>;
  [[nodiscard]] const std::unordered_map<std::uint64_t, Entry>& entries() const { return entries_; }
  void restore(std::uint64_t id, Entry entry);
  [[nodiscard]] std::shared_ptr<const TrustStore> make_store(const std::string& encoded) const;
  std::shared_ptr<const Compiled> compile_base(const std::string& encoded,
                                               const std::shared_ptr<const TrustStore>& store,
                                               tls::IdentitiesNeeded needed);
  std::shared_ptr<const Compiled> compile_host(const std::string& encoded,
                                               const std::shared_ptr<const TrustStore>& store,
                                               tls::IdentitiesNeeded needed);
  void add_host(Config& config, const std::string& name, Config::Host host) const;

 private:
  template <typename T>
  [[nodiscard]] std::shared_ptr<T> find(std::uint64_t id) const;
  template <typename Make>
  void put(std::uint64_t id, const Make& make);
  [[nodiscard]] std::shared_ptr<const TrustStore> trust_store(std::uint64_t id) const;
  std::shared_ptr<const Compiled> compile(const std::string& encoded, const std::shared_ptr<const TrustStore>& store,
                                          ledger::Charge charge, tls::IdentitiesNeeded needed);

  const Account& account_;
  tls::Keyring& keyring_;
  CertificateInventory& inventory_;
  std::unordered_map<std::uint64_t, Entry> entries_;
  // With this cache, a renewal compiles only the hosts that have changed.
  tls::WeakCache<Compiled> hosts_;
};

}  // namespace ssl2::worker
