#include "benchmarks/native/clients.h"

#include <future>
#include <map>
#include <thread>

namespace ssl2::bench {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kBytesPerClockRead = 32768;
constexpr std::size_t kPingBytes = 64;
constexpr std::chrono::milliseconds kPingPause{1};

// Calls `step` at least once, and returns how often.
template <typename Step>
std::uint64_t repeat(const Limit& limit, std::size_t batch, Step step) {
  std::uint64_t done = 0;
  do {
    for (std::size_t turn = 0; turn < batch && done < limit.count; ++turn, ++done) step();
  } while (done < limit.count && Clock::now() < limit.time);
  return done;
}

}  // namespace

Connection Target::open(Service service, std::size_t size) {
  Connection connection = engine.connect(ip, port, {.tls = pinned_options(), .verify = false});
  greet(connection, service, size);
  return connection;
}

Clients::Clients(Target target, const std::string& kind, std::size_t connections, std::size_t size)
    : target_(std::move(target)), payload_(make_payload(size)), ping_(make_payload(kPingBytes)) {
  const std::map<std::string, Task> tasks{{"stream", Task::stream},
                                          {"ping", Task::stream},
                                          {"echo", Task::echo},
                                          {"round_trip", Task::round_trip},
                                          {"handshake", Task::handshake}};
  if (kind == "ping") add(Task::pinger, ping_);
  for (std::size_t index = 0; index < connections; ++index) add(tasks.at(kind), payload_);
}

void Clients::add(Task task, std::span<const std::byte> payload) {
  Client& client = clients_.emplace_back(Client{task, payload, {}});
  if (task == Task::handshake) return;
  client.connection = target_.open(task == Task::stream ? Service::sink : Service::echo, payload.size());
}

Tally Clients::run(const Limit& limit) {
  std::vector<std::future<Tally>> results;
  for (Client& client : clients_) {
    results.push_back(std::async(std::launch::async, [this, &client, &limit] { return work(client, limit); }));
  }
  Tally total;
  for (std::future<Tally>& result : results) {
    const Tally tally = result.get();
    total.messages += tally.messages;
    total.bytes += tally.bytes;
    total.latencies_ns.insert(total.latencies_ns.end(), tally.latencies_ns.begin(), tally.latencies_ns.end());
  }
  return total;
}

Tally Clients::work(Client& client, const Limit& limit) {
  if (client.task == Task::stream) return stream(client, limit);
  if (client.task != Task::handshake) return exchange(client, limit);
  return {repeat(limit, 1, [this] { static_cast<void>(target_.open(Service::sink, 0)); }), 0, {}};
}

Tally Clients::stream(Client& client, const Limit& limit) {
  const std::size_t batch = std::max<std::size_t>(1, kBytesPerClockRead / client.payload.size());
  const std::uint64_t count = repeat(limit, batch, [&] { client.connection->send(client.payload); });
  const std::uint64_t sent = count * client.payload.size();
  if (const std::uint64_t received = end_stream(*client.connection); received != sent) {
    throw std::runtime_error(std::to_string(sent) + " bytes were sent, but " + std::to_string(received) + " received");
  }
  return {count, sent, {}};
}

Tally Clients::exchange(Client& client, const Limit& limit) {
  Tally tally;
  Bytes answer(client.payload.size());
  tally.messages = repeat(limit, 1, [&] {
    if (client.task == Task::pinger) std::this_thread::sleep_for(kPingPause);
    const Clock::time_point start = Clock::now();
    client.connection->send(client.payload);
    if (!receive_all(*client.connection, answer)) throw std::runtime_error("the server closed without answering");
    if (client.task != Task::echo) tally.latencies_ns.push_back((Clock::now() - start) / std::chrono::nanoseconds(1));
  });
  tally.bytes = 2 * tally.messages * answer.size();
  return tally;
}

}  // namespace ssl2::bench
