#include "service/worker/config_saving.h"

namespace ssl2::worker {

std::uint32_t ConfigSaver::add(const std::shared_ptr<const Config>& config) {
  if (!config) return 0;
  const auto next = static_cast<std::uint32_t>(configs_.size() + 1);
  const auto [entry, is_new] = configs_.try_emplace(config, Known{next, config->revision});
  Known& known = entry->second;
  if (!is_new && std::exchange(known.revision, config->revision) == config->revision) return known.number;
  saved::Configurations::Config& into = *changes_.add_configs();
  into.set_number(known.number);
  describe(config->base, true, *into.mutable_base());
  for (const auto& [name, host] : config->hosts) {
    saved::Configurations::Host& added = *into.add_hosts();
    added.set_name(name);
    describe(host, false, added);
  }
  return known.number;
}

void ConfigSaver::add(const ConfigTable& table, saved::Channel& ids) {
  for (const auto& [id, entry] : table.entries()) {
    saved::Channel::ConfigId& into = *ids.add_config_ids();
    into.set_id(id);
    if (const auto* config = std::get_if<std::shared_ptr<Config>>(&entry)) into.set_config(add(*config));
    if (const auto* store = std::get_if<std::shared_ptr<const TrustStore>>(&entry)) into.set_trust_store(add(*store));
    if (const auto* error = std::get_if<proto::Error>(&entry)) *into.mutable_error() = *error;
  }
}

std::uint32_t ConfigSaver::add(const std::shared_ptr<const TrustStore>& store) {
  if (!store) return 0;
  const auto [entry, is_new] = stores_.try_emplace(store, stores_.size() + 1);
  if (is_new) changes_.add_trust_stores(store->encoded);
  return entry->second;
}

void ConfigSaver::describe(const Config::Host& host, bool is_base, saved::Configurations::Host& into) {
  const auto [entry, is_new] = contexts_.try_emplace(host.compiled, contexts_.size() + 1);
  if (is_new) {
    saved::Configurations::Context& context = *changes_.add_contexts();
    context.set_encoded(host.compiled->encoded);
    context.set_trust_store(add(host.compiled->store));
    context.set_for_host(!is_base);
  }
  into.set_context(entry->second);
  *into.mutable_parameters() = host.parameters;
}

void ConfigRestorer::compile(const saved::Configurations& changes) {
  for (const std::string& encoded : changes.trust_stores()) stores_.push_back(table_.make_store(encoded));
  for (const saved::Configurations::Context& context : changes.contexts()) {
    const std::shared_ptr<const TrustStore>& store = stores_.at(context.trust_store());
    contexts_.push_back(context.for_host()
                            ? table_.compile_host(context.encoded(), store, tls::IdentitiesNeeded::at_handshake)
                            : table_.compile_base(context.encoded(), store, tls::IdentitiesNeeded::at_handshake));
  }
  for (const saved::Configurations::Config& from : changes.configs()) {
    const auto made = std::make_shared<Config>();
    made->base = {contexts_.at(from.base().context()), from.base().parameters()};
    for (const saved::Configurations::Host& host : from.hosts()) {
      table_.add_host(*made, host.name(), {contexts_.at(host.context()), host.parameters()});
    }
    configs_[from.number()] = made;
  }
}

void ConfigRestorer::restore_ids(const saved::Channel& ids) const {
  for (const saved::Channel::ConfigId& from : ids.config_ids()) {
    if (from.has_config()) table_.restore(from.id(), config(from.config()));
    if (from.has_trust_store()) table_.restore(from.id(), stores_.at(from.trust_store()));
    if (from.has_error()) table_.restore(from.id(), from.error());
  }
}

}  // namespace ssl2::worker
