// A channel's configurations on their way to a successor. Compiling them can take seconds, so they go ahead while the
// worker still serves, and each later state message holds only what is new.
#pragma once

#include <unordered_map>
#include <vector>

#include "service/handover/state.pb.h"
#include "service/worker/config_table.h"

namespace ssl2::worker {

// The saver holds on to every object that it has numbered, so that a new object cannot reuse the address.
class ConfigSaver {
 public:
  // Returns its number, or 0 for null.
  std::uint32_t add(const std::shared_ptr<const Config>& config);
  void add(const ConfigTable& table, saved::Channel& ids);
  // What has been added or has changed since the last call.
  saved::Configurations take_changes() { return std::exchange(changes_, {}); }

 private:
  struct Known {
    std::uint32_t number;
    std::uint64_t revision;
  };

  std::uint32_t add(const std::shared_ptr<const TrustStore>& store);
  void describe(const Config::Host& host, bool is_base, saved::Configurations::Host& into);

  saved::Configurations changes_;
  std::unordered_map<std::shared_ptr<const TrustStore>, std::uint32_t> stores_;
  std::unordered_map<std::shared_ptr<const Compiled>, std::uint32_t> contexts_;
  std::unordered_map<std::shared_ptr<const Config>, Known> configs_;
};

// Its calls throw std::exception, as when this program refuses a configuration that the last one took.
class ConfigRestorer {
 public:
  explicit ConfigRestorer(ConfigTable& table) : table_(table) {}

  void compile(const saved::Configurations& changes);
  void restore_ids(const saved::Channel& ids) const;
  // Null for 0.
  [[nodiscard]] std::shared_ptr<Config> config(std::uint32_t number) const { return configs_.at(number); }

 private:
  ConfigTable& table_;
  std::vector<std::shared_ptr<const TrustStore>> stores_{nullptr};
  std::vector<std::shared_ptr<const Compiled>> contexts_{nullptr};
  std::unordered_map<std::uint32_t, std::shared_ptr<Config>> configs_{{0, nullptr}};
};

}  // namespace ssl2::worker
