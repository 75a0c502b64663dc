#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "service/worker/account.h"

namespace ssl2::saved {
class Meter;
}

namespace ssl2::worker {

// One connection's part of its channel's account, which must outlive it.
class Meter {
 public:
  Meter(Account& account, ledger::Charge charge);
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter() { --tally_->second.connections; }

  // Before anything else is counted.
  void count_under(std::uint64_t listener);
  void start_handshake() { handshake_started_ = std::chrono::steady_clock::now(); }
  void count_bytes(std::size_t sent, std::size_t received) {
    bytes_sent_ += sent;
    bytes_received_ += received;
    counters().set_bytes_sent(counters().bytes_sent() + sent);
    counters().set_bytes_received(counters().bytes_received() + received);
  }
  void count_handshake(const proto::Established& established);
  void count_failed_handshake(const proto::Error& error);

  [[nodiscard]] const std::string& server_name() const { return server_name_; }
  // All but the VM and the state.
  [[nodiscard]] proto::ConnectionStatus describe(int socket) const;

  void save(saved::Meter& into) const;
  void restore(const saved::Meter& from);

 private:
  proto::Counters& counters() { return tally_->second.counters; }

  Account& account_;
  Account::Tallies::iterator tally_;
  ledger::Charge charge_;
  std::chrono::steady_clock::time_point opened_ = std::chrono::steady_clock::now();
  std::chrono::steady_clock::time_point handshake_started_;
  std::uint64_t bytes_sent_ = 0;
  std::uint64_t bytes_received_ = 0;
  std::uint32_t version_ = 0;
  std::uint32_t cipher_ = 0;
  std::string server_name_;
  std::string alpn_;
};

}  // namespace ssl2::worker
