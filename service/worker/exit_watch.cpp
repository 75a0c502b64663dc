#include "service/worker/exit_watch.h"

namespace ssl2::worker {
namespace {

// A check costs a system call for each connection. These limits hold the checks to a few percent of the worker's time.
constexpr std::chrono::milliseconds kShortestPause{2};
constexpr std::size_t kStreamsPerMillisecond = 50;

}  // namespace

ExitWatch::ExitWatch(io::Loop& loop, const StreamTable& streams, shm::ExitState& state, Guard guard)
    : streams_(streams), state_(state), guard_(std::move(guard)), undelivered_(streams.handles()), timer_(loop) {
  for (const Handle handle : undelivered_) streams_.find(handle)->prepare_for_exit();
  check();
}

void ExitWatch::check() {
  PendingBytes total;
  std::erase_if(undelivered_, [&](Handle handle) {
    Stream* stream = streams_.find(handle);
    const PendingBytes pending = stream == nullptr ? PendingBytes{} : stream->pending_bytes();
    total.unsent += pending.unsent;
    total.unacknowledged += pending.unacknowledged;
    return pending.unsent + pending.unacknowledged == 0;
  });
  const std::uint64_t bytes = total.unsent + total.unacknowledged;
  if (std::exchange(bytes_, bytes) != bytes) ++progress_;
  using Stage = shm::Delivery::Stage;
  const Stage stage = bytes == 0 ? Stage::delivered : total.unsent == 0 ? Stage::unacknowledged : Stage::unsent;
  state_.delivery = {stage, progress_};
  if (undelivered_.empty()) return;
  timer_.start(kShortestPause + std::chrono::milliseconds(undelivered_.size() / kStreamsPerMillisecond),
               [this] { guard_([this] { check(); }); });
}

}  // namespace ssl2::worker
