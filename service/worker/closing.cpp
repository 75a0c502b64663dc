// How a Connection ends: each direction by itself, and then the whole. Every cause leads to start_closing().

#include <algorithm>

#include "service/failure.h"
#include "service/worker/connection.h"

namespace ssl2::worker {
namespace {

// The interval between checks is this fraction of the stall so far, so a long-silent peer is checked less often.
constexpr int kChecksPerStall = 8;

}  // namespace

void Connection::end_input(std::optional<proto::Error> error) {
  if (error && error->kind() == proto::Error::TLS_ALERT) error->set_server_name(meter_.server_name());
  input_ = Input::ended;
  host_.send(read_ended(handle_, receiver_.position(), error));
}

// Returns true if there may be more.
bool Connection::discard_input() {
  wire_.discard_waiting();
  const bool more = wire_.fill(kBatchBytes) && wire_.transport().may_have_input();
  wire_.discard_waiting();
  if (more) weight_ = Weight::heavy;
  return more;
}

void Connection::shutdown(shm::Position position) {
  require(is<Established>());
  if (output_ != Output::open) return;
  sender_.end_at(position);
  output_ = Output::ending;
  host_.schedule(handle_);
}

// Ends the output at the position that the client marked in its ring, since an exiting client may never send Close.
void Connection::follow_marked_end() {
  if (const std::optional<shm::Position> end = sender_.marked_end(); end && is<Established>()) shutdown(*end);
}

// Runs when the Sender has finished or failed.
void Connection::end_output() {
  if (const std::optional<proto::Error>& failure = sender_.failure()) {
    host_.send(write_failed(handle_, *failure));
  } else {
    data_end_ = wire_.bytes_written();
    if (output_ == Output::ending) session_->send_close_notify();
  }
  output_ = Output::flushing;
}

void Connection::flush_output() {
  if (!wire_.flush()) return;
  wire_.transport().shutdown_write();
  output_ = Output::ended;
}

void Connection::close(const CloseRequest& request) {
  if (is<Closing, Closed>()) throw Failure(proto::Error::CLOSED, "the connection is closed");
  receiver_.reclaim();
  if (is<Established>()) shutdown(request.position);
  start_closing(request.id, request.reset);
}

// Unlike close(), this leaves the receiving ring's storage alone, because the client may still be reading it.
void Connection::abandon(bool reset) {
  if (!reset) follow_marked_end();
  if (!reset && output_ < Output::flushing && !sender_.cut_short()) output_ = Output::cut;
  if (!is<Closing>()) return start_closing(0, reset);
  if (reset) return finish(true);
  check_progress_in(kShortestCheckInterval);  // The stall limit may be shorter without a client.
  host_.schedule(handle_);
}

void Connection::prepare_for_exit() {
  if (!is<Established>()) return;
  follow_marked_end();
  if (input_ == Input::open) end_input(make_error(proto::Error::CLOSED, "the client is exiting"));
  input_ = Input::discarded;
  host_.schedule(handle_);
}

// A connection on a RingTransport reports nothing, since the client delivers that ciphertext itself.
PendingBytes Connection::pending_bytes() {
  if (!is<Established, Closing>() || wire_.transport().socket() < 0) return {};
  const std::uint64_t in_ring = output_ < Output::flushing ? sender_.unsent() : 0;
  const bool owes_an_end = output_ != Output::open && output_ != Output::ended;
  return {.unsent = in_ring + (owes_an_end ? 1 : 0), .unacknowledged = unacknowledged()};
}

void Connection::start_closing(RequestId id, bool reset) {
  const bool established = is<Established>();
  if (!established) {
    fail(make_error(proto::Error::CLOSED, "the connection was closed"));
    output_ = Output::flushing;  // There may be an alert.
  }
  input_ = Input::discarded;
  enter(Closing{.request = id, .next_check = nullptr, .delivered = 0, .progressed = Clock::now()});
  if (reset || (!established && wire_.bytes_written() == 0 && wire_.flushed())) return finish(reset);
  std::get<Closing>(state_).next_check = std::make_unique<io::Timer>(host_.loop());
  check_progress_in(kShortestCheckInterval);
  host_.schedule(handle_);
}

// The socket closes at once if the peer has closed too and has acknowledged everything, since no further input can
// cause a reset.
void Connection::closing_turn() {
  if (output_ != Output::ended) return;
  host_.reply(std::exchange(std::get<Closing>(state_).request, 0));
  if (wire_.output_error() != 0 || (wire_.input_end() && unacknowledged() == 0)) finish(false);
}

void Connection::check_progress_in(std::chrono::seconds delay) {
  std::get<Closing>(state_).next_check->start(delay, [this] {
    if (output_ == Output::ended && unacknowledged() == 0) return finish(false);
    auto& closing = std::get<Closing>(state_);
    if (const std::uint64_t now = delivered(); now > closing.delivered) {
      closing.delivered = now;
      closing.progressed = Clock::now();
    }
    const auto stalled = std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - closing.progressed);
    const StallLimit limit = host_.stall_limit();
    if (stalled >= limit.time) return finish(limit.resets);
    check_progress_in(std::clamp(stalled / kChecksPerStall, kShortestCheckInterval, limit.time - stalled));
  });
}

std::uint64_t Connection::delivered() const {
  return wire_.bytes_written() - std::min<std::uint64_t>(wire_.bytes_written(), wire_.transport().undelivered());
}

// close_notify does not count, or every idle peer that has vanished would be waited for.
std::uint64_t Connection::unacknowledged() const {
  const std::uint64_t end = output_ < Output::flushing ? wire_.bytes_written() : data_end_;
  return end - std::min(end, delivered());
}

void Connection::finish(bool reset) {
  wire_.transport().release(reset);
  output_ = Output::ended;
  input_ = Input::ended;
  host_.reply(enter(Closed{}));
  host_.remove(handle_);
}

}  // namespace ssl2::worker
