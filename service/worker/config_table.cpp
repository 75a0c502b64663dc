#include "service/worker/config_table.h"

#include <algorithm>

#include "service/failure.h"

namespace ssl2::worker {
namespace {

std::string fingerprint(const std::string& encoded, const std::shared_ptr<const TrustStore>& store) {
  return tls::fingerprint(encoded, store ? store->roots.get() : nullptr);
}

// The charge lasts as long as the object, which connections may keep after it is dropped here.
template <typename T>
std::shared_ptr<T> with_charge(std::shared_ptr<T> object, ledger::Charge charge) {
  const auto both =
      std::make_shared<std::pair<std::shared_ptr<T>, ledger::Charge>>(std::move(object), std::move(charge));
  return {both, both->first.get()};
}

const Config* config_in(const ConfigTable::Entry& entry) {
  const auto* config = std::get_if<std::shared_ptr<Config>>(&entry);
  return config == nullptr ? nullptr : config->get();
}

template <typename Visit>
void for_each_context(const ConfigTable::Entry& entry, const Visit& visit) {
  const Config* config = config_in(entry);
  if (config == nullptr) return;
  visit(*config->base.compiled->context);
  for (const auto& [name, host] : config->hosts) visit(*host.compiled->context);
}

}  // namespace

template <typename T>
std::shared_ptr<T> ConfigTable::find(std::uint64_t id) const {
  if (const auto found = entries_.find(id); found != entries_.end()) {
    if (const auto* error = std::get_if<proto::Error>(&found->second)) throw Failure(*error);
    if (const auto* object = std::get_if<std::shared_ptr<T>>(&found->second)) return *object;
  }
  throw Failure(proto::Error::BAD_REQUEST, "no TLS configuration has this id");
}
template std::shared_ptr<Config> ConfigTable::find(std::uint64_t id) const;

template <typename Make>
void ConfigTable::put(std::uint64_t id, const Make& make) {
  drop(id);
  if (entries_.size() >= kMaxConfigs) {
    throw Failure(proto::Error::QUOTA, "the channel has too many TLS configurations", "tls_configurations");
  }
  try {
    restore(id, make());
  } catch (const std::exception& exception) {
    entries_[id] = error_from(exception);
  }
}

void ConfigTable::define_roots(std::uint64_t id, const std::string& encoded) {
  put(id, [&] { return make_store(encoded); });
}

void ConfigTable::define(std::uint64_t id, const std::string& encoded, std::uint64_t roots_id,
                         tls::IdentitiesNeeded needed) {
  put(id, [&] {
    auto config = std::make_shared<Config>();
    config->base.compiled = compile_base(encoded, trust_store(roots_id), needed);
    return config;
  });
}

void ConfigTable::load(const proto::LoadConfig& request, std::uint64_t roots_id) {
  const auto needed = request.in_service() ? tls::IdentitiesNeeded::at_handshake : tls::IdentitiesNeeded::now;
  if (request.host().empty()) {
    define(request.config_id(), request.config(), roots_id, needed);
    find<Config>(request.config_id())->base.parameters = request.parameters();
    return;
  }
  const std::shared_ptr<Config> config = find<Config>(request.config_id());
  const auto found = config->hosts.find(request.host());
  const std::shared_ptr<const Compiled> replaced = found == config->hosts.end() ? nullptr : found->second.compiled;
  const std::shared_ptr<const Compiled> compiled = compile_host(request.config(), trust_store(roots_id), needed);
  add_host(*config, request.host(), {compiled, request.parameters()});
  inventory_.add(account_.client(), *compiled->context);
  if (replaced) inventory_.remove(account_.client(), *replaced->context);
}

proto::ConfigCertificates ConfigTable::certificates(std::uint64_t id, const std::string& host) const {
  proto::ConfigCertificates list;
  list.set_config_id(id);
  const auto found = entries_.find(id);
  const Config* config = found == entries_.end() ? nullptr : config_in(found->second);
  if (config == nullptr) return list;
  const Config::Host& chosen = host.empty() ? config->base : config->hosts.at(host);
  for (const auto* each : tls::own_certificates(*chosen.compiled->context)) *list.add_certificates() = *each;
  return list;
}

void ConfigTable::restore(std::uint64_t id, Entry entry) {
  drop(id);
  for_each_context(entries_[id] = std::move(entry),
                   [this](const tls::Context& each) { inventory_.add(account_.client(), each); });
}

void ConfigTable::drop(std::uint64_t id) {
  const auto dropped = entries_.extract(id);
  if (!dropped) return;
  for_each_context(dropped.mapped(), [this](const tls::Context& each) { inventory_.remove(account_.client(), each); });
}

void ConfigTable::clear() {
  while (!entries_.empty()) drop(entries_.begin()->first);
}

std::size_t ConfigTable::count_configurations() const {
  return static_cast<std::size_t>(std::ranges::count_if(entries_, [](const auto& entry) {
    return !std::holds_alternative<std::shared_ptr<const TrustStore>>(entry.second);
  }));
}

std::shared_ptr<const TrustStore> ConfigTable::make_store(const std::string& encoded) const {
  ledger::Charge charge = account_.charge_memory_for(encoded);
  return std::make_shared<TrustStore>(
      TrustStore{tls::load_roots(parse_config(encoded).roots()), encoded, std::move(charge)});
}

std::shared_ptr<const Compiled> ConfigTable::compile_base(const std::string& encoded,
                                                          const std::shared_ptr<const TrustStore>& store,
                                                          tls::IdentitiesNeeded needed) {
  return compile(encoded, store, account_.charge_configuration(encoded, fingerprint(encoded, store)), needed);
}

std::shared_ptr<const Compiled> ConfigTable::compile_host(const std::string& encoded,
                                                          const std::shared_ptr<const TrustStore>& store,
                                                          tls::IdentitiesNeeded needed) {
  return hosts_.find_or_make(fingerprint(encoded, store),
                             [&] { return compile(encoded, store, account_.charge_memory_for(encoded), needed); });
}

// The name and its parameters are charged even where the context is shared.
void ConfigTable::add_host(Config& config, const std::string& name, Config::Host host) const {
  constexpr std::size_t kEntryBytes = 16;
  host.compiled = with_charge(std::move(host.compiled),
                              account_.charge_memory(kEntryBytes + name.size() + host.parameters.ByteSizeLong()));
  config.hosts[name] = std::move(host);
  ++config.revision;
}

std::shared_ptr<const TrustStore> ConfigTable::trust_store(std::uint64_t id) const {
  return id == 0 ? nullptr : find<const TrustStore>(id);
}

std::shared_ptr<const Compiled> ConfigTable::compile(const std::string& encoded,
                                                     const std::shared_ptr<const TrustStore>& store,
                                                     ledger::Charge charge, tls::IdentitiesNeeded needed) {
  auto context = tls::compile(parse_config(encoded), account_.uid(), keyring_, store ? store->roots : nullptr, needed);
  return std::make_shared<Compiled>(Compiled{std::move(context), encoded, store, std::move(charge)});
}

}  // namespace ssl2::worker
