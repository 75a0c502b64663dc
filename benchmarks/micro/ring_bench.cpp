#include <benchmark/benchmark.h>

#include <thread>
#include <vector>

#include "benchmarks/micro/ring_pair.h"

namespace ssl2::bench {
namespace {

constexpr std::size_t kReadBytes = 256 * shm::kKiB;

// Sleeps until the other side reports progress.
void await_news(shm::Endpoint& endpoint) {
  while (endpoint.ready_in.prepare_to_sleep()) {
    endpoint.doorbell.wait(-1);
    static_cast<void>(endpoint.doorbell.drain());
  }
  endpoint.ready_in.cancel_sleep();
  endpoint.ready_in.pop();
}

void send(RingPair& ring, std::span<const std::byte> message) {
  while (!message.empty()) {
    message = message.subspan(ring.writer.write(message));
    ring.writer.publish();
    ring.producer.ready_out.wake_reader();
    if (!message.empty() && ring.writer.await_room()) await_news(ring.producer);
  }
}

void receive(RingPair& ring, std::span<std::byte> buffer, std::size_t total) {
  while (total > 0) {
    const std::size_t count = ring.reader.copy(buffer);
    ring.reader.consume(count);
    ring.reader.release();
    ring.consumer.ready_out.wake_reader();
    total -= count;
    if (count == 0 && ring.reader.await_data()) await_news(ring.consumer);
  }
}

void count_messages(benchmark::State& state) {
  state.SetItemsProcessed(state.iterations());
  state.SetBytesProcessed(state.iterations() * state.range(0));
}

// The two copies and the fences, with no waiting.
void ring_in_one_thread(benchmark::State& state) {
  RingPair ring;
  const std::vector<std::byte> message(state.range(0));
  std::vector<std::byte> buffer(kReadBytes);
  for ([[maybe_unused]] auto turn : state) {
    send(ring, message);
    receive(ring, buffer, message.size());
  }
  count_messages(state);
}
BENCHMARK(ring_in_one_thread)->Arg(100)->Arg(1400)->Arg(16384)->Arg(262144);

// A producer and a consumer that run freely, and sleep on the doorbell when they must.
void ring_between_threads(benchmark::State& state) {
  RingPair ring;
  const std::vector<std::byte> message(state.range(0));
  std::vector<std::byte> buffer(kReadBytes);
  const std::jthread consumer([&] { receive(ring, buffer, state.max_iterations * message.size()); });
  for ([[maybe_unused]] auto turn : state) send(ring, message);
  count_messages(state);
}
BENCHMARK(ring_between_threads)->Arg(100)->Arg(1400)->Arg(16384)->Arg(1'000'000)->UseRealTime();

// One message there and one back, through two doorbells.
void ring_round_trip(benchmark::State& state) {
  RingPair there;
  RingPair back;
  std::vector<std::byte> message(state.range(0));
  const std::jthread echo([&, copy = message]() mutable {
    for (benchmark::IterationCount turn = 0; turn < state.max_iterations; ++turn) {
      receive(there, copy, copy.size());
      send(back, copy);
    }
  });
  for ([[maybe_unused]] auto turn : state) {
    send(there, message);
    receive(back, message, message.size());
  }
}
BENCHMARK(ring_round_trip)->Arg(64)->UseRealTime();

}  // namespace
}  // namespace ssl2::bench
