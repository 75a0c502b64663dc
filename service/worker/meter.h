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
  ~Meter() { --account_.connections_; }

  void count_bytes(std::size_t sent, std::size_t received) {
    bytes_sent_ += sent;
    bytes_received_ += received;
    account_.counters_.set_bytes_sent(account_.counters_.bytes_sent() + sent);
    account_.counters_.set_bytes_received(account_.counters_.bytes_received() + received);
  }
  void count_handshake(const proto::Established& established);
  void count_failed_handshake(const proto::Error& error);

  [[nodiscard]] const std::string& server_name() const { return server_name_; }
  // All but the VM and the state.
  [[nodiscard]] proto::ConnectionStatus describe(int socket) const;

  void save(saved::Meter& into) const;
  void restore(const saved::Meter& from);

 private:
  Account& account_;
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
