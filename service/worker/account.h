#pragma once

#include <cstdint>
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

  // Resets the counters. Of the holdings, it does not know the configurations.
  proto::ChannelUsage take_usage();

 private:
  friend class Meter;

  std::uint64_t client_;
  std::uint32_t uid_;
  ledger::Row row_;
  ledger::Charge rings_;
  shm::Geometry geometry_;
  ipc::Fd segment_;
  proto::Counters counters_;
  std::uint64_t connections_ = 0;
};

}  // namespace ssl2::worker
