#pragma once

#include <chrono>
#include <limits>

#include "benchmarks/native/wire.h"

namespace ssl2::bench {

struct Target {
  // Connects and greets.
  [[nodiscard]] Connection open(Service service, std::size_t size);

  Engine engine;
  std::string ip;
  std::uint16_t port = 0;
};

// Each client stops at whichever it reaches first.
struct Limit {
  std::uint64_t count = std::numeric_limits<std::uint64_t>::max();
  std::chrono::steady_clock::time_point time = std::chrono::steady_clock::time_point::max();
};

struct Tally {
  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;
  std::vector<std::int64_t> latencies_ns;
};

// The client end of one workload, as in ssl2_bench_client.erl, with a thread for each connection.
class Clients {
 public:
  Clients(Target target, const std::string& kind, std::size_t connections, std::size_t size);

  // Throws on any error, and on any byte lost or gained.
  Tally run(const Limit& limit);

 private:
  enum class Task : std::uint8_t { stream, echo, round_trip, pinger, handshake };
  struct Client {
    Task task;
    std::span<const std::byte> payload;
    std::optional<Connection> connection;
  };

  void add(Task task, std::span<const std::byte> payload);
  Tally work(Client& client, const Limit& limit);
  static Tally stream(Client& client, const Limit& limit);
  static Tally exchange(Client& client, const Limit& limit);

  Target target_;
  Bytes payload_;
  Bytes ping_;
  std::vector<Client> clients_;
};

}  // namespace ssl2::bench
