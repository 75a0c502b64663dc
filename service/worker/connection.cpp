#include "service/worker/connection.h"

#include "ipc/link.h"
#include "service/failure.h"

namespace ssl2::worker {
namespace {

using namespace std::chrono_literals;

// A connection that moves more than this in a turn waits behind those that move less.
constexpr std::size_t kLightBytes = std::size_t{16} * 1024;
constexpr std::size_t kHandshakeReadBytes = std::size_t{16} * 1024;
constexpr std::size_t kIdBytes = 11;  // The most that a request's id adds to its reply.

// Ends a wire's turn however the scope is left: the next connection must find the shared buffers empty.
class WireTurn {
 public:
  explicit WireTurn(Wire& wire) : wire_(wire) {}
  WireTurn(const WireTurn&) = delete;
  WireTurn& operator=(const WireTurn&) = delete;
  ~WireTurn() { wire_.abandon_turn(); }

 private:
  Wire& wire_;
};

}  // namespace

Connection::Connection(StreamHost& host, Handle handle, BatchBuffers& buffers, std::shared_ptr<Carrier> carrier,
                       Account& account, ledger::Charge charge)
    : host_(host),
      handle_(handle),
      meter_(account, std::move(charge)),
      wire_(buffers, std::move(carrier)),
      sender_(host.endpoint(), slot_of(handle)),
      receiver_(std::in_place, host.endpoint(), slot_of(handle)) {
  wire_.carrier().on_ready([this] { host_.schedule(handle_); });
}

Connection::~Connection() { wire_.carrier().on_ready({}); }

void Connection::require(Phase phase) const {
  if (closed_by_client_ || phase_ == Phase::failed) throw Failure(proto::Error::CLOSED, "the connection is closed");
  if (phase_ != phase) throw Failure(proto::Error::BAD_REQUEST, "the request does not fit the connection's state");
}

void Connection::read_plain(RequestId id) {
  require(Phase::opened);
  phase_ = Phase::reading_plain;
  touched_ = true;
  pending_ = id;
  host_.schedule(handle_);
}

void Connection::start_handshake(RequestId id, std::shared_ptr<const tls::Context> context,
                                 const proto::Handshake& request) {
  // A client that gave up waiting for plaintext may go on to the handshake.
  if (phase_ == Phase::reading_plain) {
    host_.refuse(std::exchange(pending_, 0), make_error(proto::Error::TIMEOUT, "the handshake has started"));
    phase_ = Phase::opened;
  }
  require(Phase::opened);
  session_.emplace(std::move(context), request.parameters(), static_cast<tls::SessionHost&>(*this));
  wire_.unread(request.received());
  run_handshake_for(id);
}

void Connection::continue_handshake(RequestId id, std::shared_ptr<const tls::Context> context,
                                    const proto::HandshakeAnswer& answer) {
  require(Phase::paused);
  const WireTurn turn(wire_);
  session_->answer(answer, std::move(context));
  wire_.end_turn();
  run_handshake_for(id);
}

void Connection::run_handshake_for(RequestId id) {
  phase_ = Phase::handshaking;
  pending_ = id;
  timer_ = std::make_unique<io::Timer>(host_.loop());
  timer_->start(kHandshakeLimit,
                [this] { fail_request(make_error(proto::Error::TIMEOUT, "the handshake is too slow")); });
  host_.schedule(handle_);
}

proto::TlsResult Connection::run(const proto::TlsCommand& command) {
  require(Phase::established);
  const WireTurn turn(wire_);
  proto::TlsResult result = session_->run(command);
  wire_.end_turn();
  host_.schedule(handle_);
  return result;
}

int Connection::socket() const {
  if (wire_.carrier().socket() < 0) throw Failure(posix_error(ENOTSOCK, "the connection has no socket in the engine"));
  return wire_.carrier().socket();
}

proto::ConnectionStatus Connection::describe() const {
  proto::ConnectionStatus status = meter_.describe(wire_.carrier().socket());
  status.set_state("opened");
  if (session_) status.set_state(phase_ == Phase::established ? "established" : "handshaking");
  if (phase_ == Phase::failed) status.set_state("failed");
  if (closed_by_client_) status.set_state("closing");
  return status;
}

void Connection::notify(proto::TlsNotice notice) {
  proto::Event event;
  event.mutable_notice()->set_handle(number_of(handle_));
  *event.mutable_notice()->mutable_notice() = std::move(notice);
  host_.send(event);
}

Weight Connection::weight() const {
  if (phase_ == Phase::handshaking) return Weight::handshake;
  return heavy_ ? Weight::heavy : Weight::light;
}

void Connection::take_turn() {
  const WireTurn turn(wire_);
  wire_.flush();
  bool again = false;
  if (phase_ == Phase::reading_plain) again = plain_turn();
  if (phase_ == Phase::handshaking) again = handshake_turn();
  if (phase_ == Phase::established) again = record_turn();
  if (closed_by_client_ && phase_ != Phase::finished) again = closing_turn() || again;
  wire_.end_turn();
  if (again) host_.schedule(handle_);
}

bool Connection::plain_turn() {
  if (wire_.fill(kHandshakeReadBytes)) {
    proto::Event event;
    event.set_plain(wire_.waiting().data(), wire_.waiting().size());
    wire_.discard_waiting();
    phase_ = Phase::opened;
    host_.reply(std::exchange(pending_, 0), std::move(event));
  } else if (wire_.input_end()) {
    fail_request(carrier_error(*wire_.input_end()));
  }
  return false;
}

bool Connection::handshake_turn() {
  wire_.fill(kHandshakeReadBytes);
  proto::Event event;
  const tls::Session::Step step = session_->handshake(*event.mutable_progress());
  wire_.flush();
  if (step == tls::Session::Step::failed) {
    fail_request(session_->error());
  } else if (event.ByteSizeLong() + kIdBytes > ipc::kMaxEventBytes) {
    fail_request(posix_error(EMSGSIZE, "the peer's certificates are too large to pass on"));
  } else if (step != tls::Session::Step::needs_input) {
    phase_ = step == tls::Session::Step::paused ? Phase::paused : Phase::established;
    timer_.reset();
    if (phase_ == Phase::established) meter_.count_handshake(event.progress().established());
    host_.reply(std::exchange(pending_, 0), std::move(event));
  } else if (wire_.input_end()) {
    fail_request(carrier_error(*wire_.input_end()));
  }
  return phase_ == Phase::handshaking && wire_.carrier().may_have_input();
}

void Connection::fail_request(const proto::Error& error) {
  if (phase_ == Phase::handshaking || phase_ == Phase::paused) meter_.count_failed_handshake(error);
  phase_ = Phase::failed;
  timer_.reset();
  host_.refuse(std::exchange(pending_, 0), error);
}

bool Connection::record_turn() {
  const Turn sent = sender_.run(*session_, wire_);
  const Turn received = receiver_ ? receiver_->run(*session_, wire_) : Turn{};
  meter_.count_bytes(sent.bytes, received.bytes);
  if (const std::size_t moved = sent.bytes + received.bytes; moved > 0) heavy_ = moved > kLightBytes;
  report_ends();
  if (sender_.finished()) end_output();
  return sent.again || received.again;
}

void Connection::report_ends() {
  if (receiver_ && receiver_->end() && !std::exchange(input_ended_, true)) {
    const std::optional<proto::Error>& error = receiver_->end()->error;
    host_.send(read_ended(handle_, receiver_->position(), error));
    // A peer that only closed its sending side may still be reading.
    const bool half_closed = !error || (error->kind() == proto::Error::CLOSED && wire_.input_end() == 0);
    if (!half_closed) sender_.fail(*error);
  }
  if (sender_.failure() && !std::exchange(write_failure_reported_, true)) {
    host_.send(write_failed(handle_, *sender_.failure()));
  }
}

void Connection::end_output() {
  if (output_ended_) return;
  if (std::exchange(owes_close_notify_, false) && !sender_.failure()) session_->send_close_notify();
  if (!wire_.flush()) return;
  wire_.carrier().shutdown_write();
  output_ended_ = true;
}

void Connection::sweep() {
  if (receiver_) receiver_->sweep();
}

void Connection::shutdown(shm::Position position) {
  require(Phase::established);
  sender_.end_at(position);
  owes_close_notify_ = !output_ended_;
  host_.schedule(handle_);
}

void Connection::close(const Closing& closing) {
  if (closed_by_client_) throw Failure(proto::Error::CLOSED, "the connection is closed");
  receiver_->reclaim();
  sender_.end_at(closing.position);
  owes_close_notify_ = phase_ == Phase::established && !output_ended_;
  start_closing(closing.request, closing.reset);
}

// A client that died may have been in the middle of a message: the peer must not take that for a clean end.
void Connection::abandon(bool reset) {
  if (!reset && !sender_.finished() && !sender_.cut_short()) owes_close_notify_ = false;
  if (reset || !closed_by_client_) start_closing(0, reset);
  host_.schedule(handle_);
}

void Connection::start_closing(RequestId id, bool reset) {
  if (phase_ != Phase::established) fail_request(make_error(proto::Error::CLOSED, "the connection was closed"));
  closed_by_client_ = true;
  pending_ = id;
  receiver_.reset();
  const bool has_nothing_to_deliver = phase_ == Phase::failed && wire_.bytes_written() == 0 && wire_.flushed();
  if (reset || has_nothing_to_deliver) return finish(reset);
  timer_ = std::make_unique<io::Timer>(host_.loop());
  watch_progress(0, 0s);
  host_.schedule(handle_);
}

// Closing a socket with unread input resets it, which can destroy the last bytes sent. So input is read and dropped,
// until the peer closes too or has had everything for a second.
bool Connection::closing_turn() {
  if (phase_ == Phase::failed) end_output();
  wire_.discard_waiting();
  const bool more_input = wire_.fill(kBatchBytes) && wire_.carrier().may_have_input();
  wire_.discard_waiting();
  heavy_ = heavy_ || more_input;
  if (!output_ended_) return more_input;
  host_.reply(std::exchange(pending_, 0));
  if (!wire_.input_end() && wire_.output_error() == 0) return more_input;
  finish(false);
  return false;
}

void Connection::watch_progress(std::uint64_t delivered_before, std::chrono::seconds stalled) {
  timer_->start(1s, [this, delivered_before, stalled] {
    const std::uint64_t now = delivered();
    if (output_ended_ && now == wire_.bytes_written()) return finish(false);
    if (now > delivered_before) return watch_progress(now, 0s);
    if (stalled + 1s >= kStallLimit) return finish(!output_ended_);
    watch_progress(delivered_before, stalled + 1s);
  });
}

std::uint64_t Connection::delivered() const {
  return wire_.bytes_written() - std::min<std::uint64_t>(wire_.bytes_written(), wire_.carrier().undelivered());
}

void Connection::finish(bool reset) {
  phase_ = Phase::finished;
  timer_.reset();
  wire_.carrier().release(reset);
  host_.reply(std::exchange(pending_, 0));
  host_.remove(handle_);
}

}  // namespace ssl2::worker
