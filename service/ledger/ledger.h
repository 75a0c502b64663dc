// One user's quotas, and what the user holds on each worker, in memory that only the engine's processes share.
//
// Each worker writes its own row and reads all of them, so a quota holds across workers with no lock and no round trip,
// and a dead worker's holdings are forgotten by clearing its row. A worker writes first and adds up afterwards: two
// that race for the last unit may both be refused, but cannot both get it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "ipc/fd.h"

namespace ssl2::ledger {

inline constexpr std::uint32_t kRows = 1024;
inline constexpr std::uint32_t kMaxConfigurations = 4096;

struct Limits {
  std::uint64_t connections;
  std::uint64_t tls_configurations;
  std::uint64_t memory_bytes;
  std::uint64_t workers;
};

// An amount that counts against a quota until the last copy of this is destroyed.
using Charge = std::shared_ptr<void>;

struct Page;
struct Mapping;

// The supervisor's side.
class Ledger {
 public:
  // Both throw std::system_error.
  Ledger();
  explicit Ledger(ipc::Fd file);

  [[nodiscard]] int fd() const { return file_.get(); }
  void set_limits(const Limits& limits);
  void clear_row(std::uint32_t row);
  [[nodiscard]] std::uint64_t memory_bytes() const;

 private:
  ipc::Fd file_;
  std::shared_ptr<Page> page_;
};

// A worker's side. A call that would pass a quota throws Failure, naming it.
class Row {
 public:
  // What the memory quota counts for a connection: its two smallest blocks, its TLS state and a record in transit.
  static constexpr std::uint64_t kConnectionBytes = std::uint64_t{32} << 10U;

  Row(const ipc::Fd& ledger, std::uint32_t row);

  // A worker's successor takes its row, so that nothing counts twice or not at all. It starts with a draft, which no
  // quota limits and no other process sees. Copies of a Row share it.
  static Row draft(const ipc::Fd& ledger, std::uint32_t row);
  // The draft replaces what the row holds, and is the row from now on.
  void publish() const;
  // The row is another worker's now, so the end of a charge leaves it alone. Make no more charges.
  void give_up() const;
  [[nodiscard]] int ledger_fd() const;
  [[nodiscard]] std::uint32_t number() const { return row_; }

  [[nodiscard]] Charge charge_connection() const;
  // Copies of one configuration on several workers count once, if they have the same fingerprint.
  [[nodiscard]] Charge charge_configuration(std::uint64_t fingerprint, std::uint64_t bytes) const;
  [[nodiscard]] Charge charge_memory(std::uint64_t bytes) const;
  // Whether this worker has clearly more than its share of the user's connections.
  [[nodiscard]] bool is_busier_than_others() const;
  // Never fails: grants less than is wanted, down to nothing. Rings take at most half of the memory quota.
  [[nodiscard]] std::pair<Charge, std::uint64_t> reserve_rings(std::uint64_t wanted_bytes) const;

 private:
  std::shared_ptr<Mapping> mapping_;
  std::uint32_t row_;
};

// Throws the Failure for a quota that is used up.
[[noreturn]] void throw_quota_reached(const std::string& quota, std::uint64_t limit);

}  // namespace ssl2::ledger
