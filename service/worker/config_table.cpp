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
    auto object = make();
    entries_[id] = std::move(object);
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
  add_host(*config, request.host(),
           {compile_host(request.config(), trust_store(roots_id), needed), request.parameters()});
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
