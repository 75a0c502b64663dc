#include "service/worker/config_table.h"

#include "service/failure.h"

namespace ssl2::worker {

void ConfigTable::define(std::uint64_t id, const std::string& encoded) {
  drop(id);
  if (configs_.size() >= kMaxConfigs) {
    throw Failure(proto::Error::QUOTA, "the channel has too many TLS configurations", "tls_configs");
  }
  try {
    proto::TlsConfig config;
    if (!config.ParseFromString(encoded))
      throw Failure(proto::Error::BAD_REQUEST, "the TLS configuration is malformed");
    configs_[id] = tls::compile(config, uid_, keyring_);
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
