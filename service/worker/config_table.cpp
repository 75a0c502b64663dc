#include "service/worker/config_table.h"

#include <algorithm>

#include "service/failure.h"

namespace ssl2::worker {
namespace {

proto::TlsConfig parse_config(const std::string& encoded) {
  proto::TlsConfig config;
  if (!config.ParseFromString(encoded)) throw Failure(proto::Error::BAD_REQUEST, "the TLS configuration is malformed");
  return config;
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
  put(id, [&] {
    ledger::Charge charge = account_.charge_memory_for(encoded);
    return with_charge(tls::load_roots(parse_config(encoded).roots()), std::move(charge));
  });
}

void ConfigTable::define(std::uint64_t id, const std::string& encoded, std::uint64_t roots_id,
                         tls::IdentitiesNeeded needed) {
  put(id, [&] {
    std::shared_ptr<const tls::Roots> store = roots(roots_id);
    ledger::Charge charge = account_.charge_configuration(encoded, tls::fingerprint(encoded, store.get()));
    return std::make_shared<Config>(Config{{compile(encoded, std::move(store), std::move(charge), needed), {}}, {}});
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
  const std::shared_ptr<const tls::Roots> store = roots(roots_id);
  auto context = hosts_.find_or_make(tls::fingerprint(request.config(), store.get()), [&] {
    return compile(request.config(), store, account_.charge_memory_for(request.config()), needed);
  });
  // The name and its parameters are charged even where the context is shared.
  context = with_charge(std::move(context), account_.charge_memory(request.ByteSizeLong() - request.config().size()));
  config->hosts[request.host()] = {std::move(context), request.parameters()};
}

std::size_t ConfigTable::count_configurations() const {
  return static_cast<std::size_t>(std::ranges::count_if(entries_, [](const auto& entry) {
    return !std::holds_alternative<std::shared_ptr<const tls::Roots>>(entry.second);
  }));
}

std::shared_ptr<const tls::Roots> ConfigTable::roots(std::uint64_t id) const {
  return id == 0 ? nullptr : find<const tls::Roots>(id);
}

std::shared_ptr<const tls::Context> ConfigTable::compile(const std::string& encoded,
                                                         std::shared_ptr<const tls::Roots> roots, ledger::Charge charge,
                                                         tls::IdentitiesNeeded needed) {
  return with_charge(tls::compile(parse_config(encoded), account_.uid(), keyring_, std::move(roots), needed),
                     std::move(charge));
}

}  // namespace ssl2::worker
