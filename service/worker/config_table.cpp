#include "service/worker/config_table.h"

#include "service/failure.h"

namespace ssl2::worker {

using Charged = std::pair<ledger::Charge, std::shared_ptr<const tls::Context>>;

void ConfigTable::define(std::uint64_t id, const std::string& encoded) {
  drop(id);
  if (configs_.size() >= kMaxConfigs) {
    throw Failure(proto::Error::QUOTA, "the channel has too many TLS configurations", "tls_configurations");
  }
  try {
    proto::TlsConfig config;
    if (!config.ParseFromString(encoded))
      throw Failure(proto::Error::BAD_REQUEST, "the TLS configuration is malformed");
    // The charge lasts as long as the context, which handshakes may keep after it is dropped here.
    const auto held = std::make_shared<Charged>(account_.charge_configuration(encoded), nullptr);
    held->second = tls::compile(config, account_.uid(), keyring_);
    configs_[id] = std::shared_ptr<const tls::Context>(held, held->second.get());
  } catch (const std::exception& exception) {
    configs_[id] = error_from(exception);
  }
}

std::shared_ptr<const tls::Context> ConfigTable::get(std::uint64_t id) const {
  const auto found = configs_.find(id);
  if (found == configs_.end()) throw Failure(proto::Error::BAD_REQUEST, "no TLS configuration has this id");
  if (const auto* error = std::get_if<proto::Error>(&found->second)) throw Failure(*error);
  return std::get<0>(found->second);
}

}  // namespace ssl2::worker
