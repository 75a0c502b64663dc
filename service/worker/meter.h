#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "service/worker/account.h"

namespace ssl2::worker {

// One connection's part of its channel's account, which must outlive it.
class Meter {
 public:
  // Throws Failure past a quota.
  explicit Meter(Account& account);

  void count_bytes(std::size_t sent, std::size_t received);
  void count_handshake(const proto::Established& established);
  void count_failed_handshake(const proto::Error& error);

  // Fills in all but the state and the addresses.
  void describe(proto::ConnectionStatus& status) const;

 private:
  proto::Counters& counters_;
  ledger::Charge charge_;
  std::chrono::steady_clock::time_point opened_ = std::chrono::steady_clock::now();
  std::uint64_t bytes_sent_ = 0;
  std::uint64_t bytes_received_ = 0;
  std::uint32_t version_ = 0;
  std::uint32_t cipher_ = 0;
  std::string server_name_;
  std::string alpn_;
};

}  // namespace ssl2::worker
