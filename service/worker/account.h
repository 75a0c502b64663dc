#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "schemas/worker.pb.h"
#include "service/ledger/ledger.h"
#include "shm/layout.h"

namespace ssl2::worker {

// What one channel uses: charged to its user's quotas, and counted for the operator.
class Account {
 public:
  // Makes the channel's segment, as large as `wanted` if the memory quota allows.
  Account(const proto::AddClient& client, const ipc::Fd& ledger, shm::Geometry wanted);
  // For a channel that another worker has made.
  Account(std::uint64_t client, std::uint32_t uid, ledger::Row row, shm::Geometry geometry, ipc::Fd segment);

  [[nodiscard]] std::uint64_t client() const { return client_; }
  [[nodiscard]] std::uint32_t uid() const { return uid_; }
  [[nodiscard]] const ledger::Row& row() const { return row_; }
  [[nodiscard]] shm::Geometry geometry() const { return geometry_; }
  [[nodiscard]] const ipc::Fd& segment() const { return segment_; }

  // These throw Failure: past a quota, or if one more connection would leave the worker short of descriptors.
  [[nodiscard]] ledger::Charge charge_connection() const;
  [[nodiscard]] ledger::Charge charge_configuration(const std::string& encoded, const std::string& fingerprint) const;
  // For a trust store, or a host of a configuration.
  [[nodiscard]] ledger::Charge charge_memory_for(const std::string& encoded) const;
  [[nodiscard]] ledger::Charge charge_memory(std::uint64_t bytes) const { return row_.charge_memory(bytes); }

  [[nodiscard]] bool is_busier_than_others() const { return row_.is_busier_than_others(); }

  // Call it before a connection is counted under a listener. When the listener is new, the tallies of closed listeners
  // without connections are merged away, so that they cannot pile up.
  void add_listener(std::uint64_t listener, const std::function<bool(std::uint64_t)>& is_open);

  // Resets the counters. The caller fills in the number of TLS configurations.
  proto::ChannelUsage take_usage();

 private:
  friend class Meter;

  struct Tally {
    proto::Counters counters;
    std::uint64_t connections = 0;
  };
  using Tallies = std::map<std::uint64_t, Tally>;
  static constexpr std::uint64_t kNoListener = 0;

  std::uint64_t client_;
  std::uint32_t uid_;
  ledger::Row row_;
  ledger::Charge rings_;
  shm::Geometry geometry_;
  ipc::Fd segment_;
  Tallies tallies_{{kNoListener, {}}};  // By listener.
};

}  // namespace ssl2::worker
