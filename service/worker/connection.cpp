#include "service/worker/connection.h"

#include "ipc/link.h"
#include "service/failure.h"
#include "service/handover/state_transfer.h"
#include "service/worker/remote_handshake.h"

namespace ssl2::worker {
namespace {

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

Connection::Connection(StreamHost& host, Handle handle, BatchBuffers& buffers, std::shared_ptr<Transport> transport,
                       Account& account, ledger::Charge charge)
    : host_(host),
      handle_(handle),
      meter_(account, std::move(charge)),
      wire_(buffers, std::move(transport)),
      sender_(host.endpoint(), slot_of(handle)),
      receiver_(host.endpoint(), slot_of(handle)) {
  wire_.transport().on_ready([this] { host_.schedule(handle_); });
}

Connection::~Connection() { wire_.transport().on_ready({}); }

void Connection::require(bool fits) const {
  if (is<Failed, Closing, Closed>()) throw Failure(proto::Error::CLOSED, "the connection is closed");
  if (!fits) throw Failure(proto::Error::BAD_REQUEST, "the request does not fit the connection's state");
}

// Returns the request that the last state had yet to answer, or 0.
RequestId Connection::enter(State next) {
  const auto request_of = [](const auto& state) -> RequestId {
    if constexpr (requires { state.request; }) return state.request;
    return 0;
  };
  return std::visit(request_of, std::exchange(state_, std::move(next)));
}

void Connection::read_plain(RequestId id) {
  require(is<Untouched, AfterPlain>());
  enter(ReadingPlain{id});
  host_.schedule(handle_);
}

void Connection::start_handshake(RequestId id, const std::shared_ptr<const Config>& config,
                                 const proto::Handshake& request) {
  // A client that gave up waiting for plaintext may go on to the handshake.
  if (is<ReadingPlain>())
    host_.refuse(enter(AfterPlain{}), make_error(proto::Error::TIMEOUT, "the handshake has started"));
  require(is<Untouched, AfterPlain>());
  if (!config && !config_) throw Failure(proto::Error::BAD_REQUEST, "the handshake has no TLS configuration");
  proto::HandshakeParameters parameters = config ? request.parameters() : config_->base.parameters;
  // Where the client pauses at the hello, it chooses the host itself.
  const bool chooses_host = !config && !config_->hosts.empty() && !parameters.pause_at_hello();
  if (chooses_host) parameters.set_pause_at_hello(true);
  session_.emplace((config ? config : config_)->base.context(), parameters, static_cast<tls::SessionHost&>(*this));
  if (request.trace()) session_->trace();
  if (!chooses_host) config_.reset();
  wire_.unread(request.received());
  meter_.start_handshake();
  run_handshake_for(id);
}

void Connection::continue_handshake(RequestId id, const std::shared_ptr<const Config>& config,
                                    const proto::HandshakeAnswer& answer) {
  require(is<Paused>());
  const WireTurn turn(wire_);
  if (remote_) {
    remote_->answer(answer, config.get());
  } else {
    session_->answer(answer, config ? config->base.context() : nullptr);
  }
  wire_.end_turn();
  run_handshake_for(id);
}

void Connection::run_handshake_for(RequestId id, Clock::time_point deadline) {
  auto timer = std::make_unique<io::Timer>(host_.loop());
  timer->start(handover::time_until(deadline),
               [this] { fail(make_error(proto::Error::TIMEOUT, "the handshake is too slow")); });
  enter(Handshaking{id, deadline, std::move(timer), {}});
  host_.schedule(handle_);
}

proto::TlsResult Connection::run(const proto::TlsCommand& command) {
  require(is<Established>());
  const WireTurn turn(wire_);
  proto::TlsResult result = session_->run(command);
  wire_.end_turn();
  host_.schedule(handle_);
  return result;
}

int Connection::socket() const {
  if (wire_.transport().socket() < 0)
    throw Failure(posix_error(ENOTSOCK, "the connection has no socket in the engine"));
  return wire_.transport().socket();
}

proto::ConnectionStatus Connection::describe() const {
  proto::ConnectionStatus status = meter_.describe(wire_.transport().socket());
  status.set_state("opened");
  if (is<Handshaking, Paused>()) status.set_state("handshaking");
  if (is<Established>()) status.set_state("established");
  if (is<Failed>()) status.set_state("failed");
  if (is<Closing, Closed>()) status.set_state("closing");
  return status;
}

void Connection::notify(proto::TlsNotice notice) {
  proto::Event event;
  event.mutable_notice()->set_handle(number_of(handle_));
  *event.mutable_notice()->mutable_notice() = std::move(notice);
  host_.send(event);
}

Weight Connection::weight() const { return is<Handshaking>() ? Weight::handshake : weight_; }

void Connection::take_turn() {
  const WireTurn turn(wire_);
  wire_.flush();
  bool again = false;
  if (is<ReadingPlain>()) plain_turn();
  if (is<Paused>() && remote_ && remote_->failed()) fail(remote_->take_result().value().error());
  if (is<Handshaking>()) again = handshake_turn();
  if (is<Established, Closing>()) again = record_turn();
  if (is<Closing>()) closing_turn();
  wire_.end_turn();
  if (again) host_.schedule(handle_);
}

void Connection::plain_turn() {
  if (wire_.fill(kHandshakeReadBytes)) {
    proto::Event event;
    event.set_plain(wire_.waiting().data(), wire_.waiting().size());
    wire_.discard_waiting();
    host_.reply(enter(AfterPlain{}), std::move(event));
  } else if (wire_.input_end()) {
    fail(transport_error(*wire_.input_end()));
  }
}

bool Connection::handshake_turn() {
  wire_.fill(kHandshakeReadBytes);
  proto::Event event;
  proto::HandshakeProgress& progress = *event.mutable_progress();
  proto::Error error;
  const tls::Session::Step step = remote_ ? remote_step(progress, error) : local_step(progress, error);
  wire_.flush();
  if (remote_ && remote_->busy()) return false;
  if (step == tls::Session::Step::failed) {
    fail(error);
  } else if (event.ByteSizeLong() + kIdBytes > ipc::kMaxEventBytes) {
    fail(posix_error(EMSGSIZE, "the peer's certificates are too large to pass on"));
  } else if (step == tls::Session::Step::paused) {
    host_.reply(enter(Paused{}), std::move(event));
  } else if (step != tls::Session::Step::needs_input) {
    meter_.count_handshake(event.progress().established());
    host_.reply(enter(Established{}), std::move(event));
  } else if (wire_.input_end()) {
    fail(transport_error(*wire_.input_end()));
  }
  return is<Handshaking>() && wire_.transport().may_have_input();
}

tls::Session::Step Connection::local_step(proto::HandshakeProgress& progress, proto::Error& error) {
  const tls::Session::Step step = advance_handshake(*session_, config_, std::get<Handshaking>(state_).host, progress);
  if (step == tls::Session::Step::failed) error = session_->error();
  return step;
}

tls::Session::Step Connection::remote_step(proto::HandshakeProgress& progress, proto::Error& error) {
  if (std::optional<saved::HandshakeResult> result = remote_->take_result()) {
    std::ranges::copy(std::as_bytes(std::span(result->output())), wire_.append(result->output().size()).begin());
    wire_.unread(result->unused_input());
    for (proto::TlsNotice& notice : *result->mutable_notices()) notify(std::move(notice));
    error = result->error();
    if (result->has_error()) return tls::Session::Step::failed;
    if (result->has_progress()) progress = result->progress();
    if (result->has_session()) {
      session_.emplace(result->session(), static_cast<tls::SessionHost&>(*this));
      record::wipe(*result->mutable_session());
      remote_.reset();
      return tls::Session::Step::established;
    }
    if (result->has_progress()) return tls::Session::Step::paused;
  }
  remote_->call(wire_.waiting());
  return tls::Session::Step::needs_input;
}

void Connection::fail(proto::Error error) {
  if (session_ && error.server_name().empty()) error.set_server_name(std::string(session_->server_name()));
  if (is<Handshaking, Paused>()) meter_.count_failed_handshake(error);
  remote_.reset();
  host_.refuse(enter(Failed{}), error);
}

bool Connection::record_turn() {
  const bool sending = output_ < Output::flushing;
  const Turn sent = sending ? sender_.run(*session_, wire_) : Turn{};
  const Turn received = input_ == Input::open ? receiver_.run(*session_, wire_) : Turn{};
  meter_.count_bytes(sent.bytes, received.bytes);
  if (const std::size_t moved = sent.bytes + received.bytes; moved > 0) {
    weight_ = moved > kLightBytes ? Weight::heavy : Weight::light;
  }
  if (input_ == Input::open && receiver_.end()) {
    const std::optional<proto::Error>& error = receiver_.end()->error;
    end_input(error);
    // A peer that only closed its sending side may still be reading.
    const bool half_closed = !error || (error->kind() == proto::Error::CLOSED && wire_.input_end() == 0);
    if (!half_closed) sender_.fail(*error);
  }
  if (sending && sender_.finished()) end_output();
  if (output_ == Output::flushing) flush_output();
  const bool more_to_discard = input_ == Input::discarded && discard_input();
  return sent.again || received.again || more_to_discard;
}

void Connection::sweep() { receiver_.sweep(); }

}  // namespace ssl2::worker
