#include "service/worker/scheduler.h"

#include <algorithm>

namespace ssl2::worker {
namespace {

// These bound what one channel may do before the worker serves the other channels and polls its sockets again.
constexpr std::size_t kLightTurns = 64;
constexpr std::size_t kReadyEntries = 1024;

std::chrono::microseconds delay_for(Weight weight) {
  if (weight == Weight::handshake) return kEventDelay;
  return weight == Weight::light ? kLightDelay : kHeavyDelay;
}

}  // namespace

void Scheduler::schedule(StreamTable& streams, shm::Slot slot) {
  const Stream* stream = streams.occupant(slot);
  if (stream == nullptr || streams.set_scheduled(slot, true)) return;
  queue(stream->weight()).push_back(slot);
}

void Scheduler::collect(StreamTable& streams, shm::ReadyReader& ready) {
  for (std::size_t count = 0; count < kReadyEntries; ++count) {
    const std::optional<shm::Slot> slot = ready.pop();
    if (!slot) break;
    schedule(streams, *slot);
  }
}

void Scheduler::run(StreamTable& streams, Weight weight, Round& round) {
  round.turns = std::min(queue(weight).size(), weight == Weight::light ? kLightTurns : 1);
  for (std::size_t turn = 0; turn < round.turns; ++turn) {
    const Weight after = run_first(streams, weight);
    round.notify_within = std::min(round.notify_within, delay_for(weight == Weight::handshake ? weight : after));
  }
}

// Returns the weight that the stream has after its turn.
Weight Scheduler::run_first(StreamTable& streams, Weight weight) {
  const shm::Slot slot = queue(weight).front();
  queue(weight).pop_front();
  streams.set_scheduled(slot, false);
  Stream* stream = streams.occupant(slot);
  if (stream == nullptr) return weight;
  stream->take_turn();
  return stream->weight();
}

}  // namespace ssl2::worker
