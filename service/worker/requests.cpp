// How a Channel answers its client's requests.

#include "service/failure.h"
#include "service/log.h"
#include "service/net/address.h"
#include "service/net/socket_options.h"
#include "service/worker/channel.h"
#include "service/worker/connection.h"
#include "service/worker/ring_carrier.h"
#include "service/worker/socket_carrier.h"

namespace ssl2::worker {

using proto::Request;

void Channel::on_frame(ipc::Frame frame) {
  Request request;
  if (!request.ParseFromString(frame.payload)) throw shm::Violation("a request is malformed");
  try {
    answer(request, std::move(frame.fds));
  } catch (const shm::Violation&) {
    throw;
  } catch (const std::exception& exception) {
    refuse(request.id(), error_from(exception));
  }
}

void Channel::answer(const Request& request, std::vector<ipc::Fd> fds) {
  const RequestId id = request.id();
  if (request.has_roots()) configs_.define_roots(request.roots_id(), request.roots());
  if (request.has_config()) define_config(request);
  // Decrypting a key can take a second, and one read can bring dozens. The watchdog must not take that for a hang.
  if (request.has_config() || request.has_load_config()) shared_.catch_up_with_supervisor();
  switch (request.body_case()) {
    case Request::kPing:
      static_cast<void>(config_of(request));
      return reply(id);
    case Request::kLoadConfig:
      return load_config(request);
    case Request::kDropConfig:
      drop_config(request.drop_config().config_id());
      return reply(id);
    case Request::kConnect:
      return connect(id, request.connect());
    case Request::kAccept:
      return accept({id, config_of(request), request.accept().listener()});
    case Request::kWithdrawAccepts:
      withdraw_accepts(request.withdraw_accepts().listener());
      return reply(id);
    case Request::kAdopt:
      return adopt(id, request.adopt(), std::move(fds));
    case Request::kOpenCodec:
      return open_codec(id);
    default:
      return answer_for_stream(request);
  }
}

void Channel::answer_for_stream(const Request& request) {
  const RequestId id = request.id();
  proto::Event event;
  switch (request.body_case()) {
    case Request::kReadPlain:
      return connection(request.read_plain().handle()).read_plain(id);
    case Request::kHandshake:
      ways_back_.erase(Handle{request.handshake().handle()});
      return connection(request.handshake().handle()).start_handshake(id, config_of(request), request.handshake());
    case Request::kContinueHandshake:
      return connection(request.continue_handshake().handle())
          .continue_handshake(id, config_of(request), request.continue_handshake().answer());
    case Request::kClose:
      return close(id, request.close());
    case Request::kSetOptions:
      net::set_options(connection(request.set_options().handle()).socket(), request.set_options().options());
      break;
    case Request::kGetOptions:
      *event.mutable_options() =
          net::get_options(connection(request.get_options().handle()).socket(), request.get_options().options());
      break;
    case Request::kCommand:
      *event.mutable_result() = connection(request.command().handle()).run(request.command().command());
      break;
    case Request::kShutdown:
      stream(request.shutdown().handle()).shutdown(request.shutdown().position());
      break;
    default:
      throw Failure(proto::Error::BAD_REQUEST, "a worker does not know this request");
  }
  reply(id, std::move(event));
}

void Channel::define_config(const Request& request) {
  configs_.define(request.config_id(), request.config(), request.roots_id());
  proto::Event event;
  *event.mutable_certificates() = configs_.certificates(request.config_id());
  if (!event.certificates().certificates().empty()) send(event);
}

void Channel::load_config(const Request& request) {
  const proto::LoadConfig& load = request.load_config();
  configs_.load(load, request.roots_id());
  proto::Event event;
  *event.mutable_certificates() = configs_.certificates(load.config_id(), load.host());
  reply(request.id(), std::move(event));
}

void Channel::drop_config(std::uint64_t id) {
  proto::Event event;
  event.mutable_certificates()->set_config_id(id);
  if (!configs_.certificates(id).certificates().empty()) send(event);
  configs_.drop(id);
}

ledger::Charge Channel::admit() {
  if (shared_.draining) throw Failure(proto::Error::DRAINING, "this worker is draining");
  // A codec takes two slots.
  if (streams_.free_slots() < connectors_.size() + 2) {
    throw Failure(proto::Error::QUOTA, "the channel has no free slot", "connections");
  }
  return account_.charge_connection();
}

void Channel::connect(RequestId id, const proto::Connect& request) {
  ledger::Charge charge = admit();
  await_connection(Connector::start(id, request), std::move(charge));
}

void Channel::await_connection(Connector::Attempt attempt, ledger::Charge charge) {
  const auto entry = connectors_.emplace(connectors_.end());
  const auto done = [this, id = attempt.request, entry, charge](ipc::Fd socket, const proto::Error& error) mutable {
    connectors_.erase(entry);
    if (!socket) {
      charge.reset();  // Before the client can try again on another worker.
      return refuse(id, error);
    }
    try {
      open(id, std::move(charge), std::make_shared<SocketCarrier>(loop(), std::move(socket)));
    } catch (const std::exception& exception) {
      refuse(id, error_from(exception));
    }
  };
  try {
    entry->emplace(loop(), std::move(attempt), done);
  } catch (...) {
    connectors_.erase(entry);
    throw;
  }
}

void Channel::accept(AcceptRequest request) {
  const ListenerId listener = request.listener;
  const auto granted = [&] {
    const auto found = shared_.listeners.find(listener);
    return found != shared_.listeners.end() && found->second.grants().contains(client_);
  };
  // The grant was sent before the client heard of the listener, but on another socket.
  if (!granted()) shared_.catch_up_with_supervisor();
  if (shared_.draining) throw Failure(proto::Error::DRAINING, "this worker is draining");
  if (!granted()) throw Failure(proto::Error::CLOSED, "the listener is closed");
  if (waiting_accepts_ >= endpoint_.own.geometry().slots) {
    throw Failure(proto::Error::QUOTA, "more accepts wait than the channel has slots", "connections");
  }
  ++waiting_accepts_;
  shared_.listeners.at(listener).accept(client_, *this, std::move(request));
}

void Channel::withdraw_accepts(ListenerId listener) {
  if (const auto found = shared_.listeners.find(listener); found != shared_.listeners.end()) {
    found->second.fail_accepts(client_, make_error(proto::Error::TIMEOUT, "the accept was withdrawn"));
  }
}

void Channel::accepted(const AcceptRequest& request, ledger::Charge charge, ipc::Fd socket,
                       std::shared_ptr<ReturnQueue> way_back) {
  const Handle handle = open(request.id, std::move(charge), std::make_shared<SocketCarrier>(loop(), std::move(socket)));
  account_.prepare_for(request.listener, [this](ListenerId id) { return shared_.listeners.contains(id); });
  connection(number_of(handle)).accepted_from(request.listener, request.config);
  ways_back_[handle] = std::move(way_back);
  --waiting_accepts_;
}

void Channel::accept_failed(RequestId id, const proto::Error& error) {
  --waiting_accepts_;
  refuse(id, error);
}

// An embedded engine's log goes to its VM, which reports this itself.
void Channel::accept_delayed(const proto::Error& error) {
  if (Clock::now() < next_delay_report_) return;
  next_delay_report_ = Clock::now() + std::chrono::minutes(1);
  if (!shared_.embedded)
    log::warning("new connections of client " + std::to_string(client_) + " wait: " + error.text());
  proto::Event event;
  *event.mutable_accepts_wait() = error;
  send(event);
}

void Channel::adopt(RequestId id, const proto::Adopt& request, std::vector<ipc::Fd> fds) {
  ledger::Charge charge = admit();
  if (fds.empty()) throw Failure(posix_error(EMFILE, "the descriptor did not reach the engine"));
  check_adoptable(fds.front().get());
  net::set_options(fds.front().get(), request.options());
  open(id, std::move(charge), std::make_shared<SocketCarrier>(loop(), std::move(fds.front())));
}

void Channel::open_codec(RequestId id) {
  ledger::Charge charge = admit();
  const Handle handle = reserve_slot();
  const auto carrier = std::make_shared<RingCarrier>(static_cast<StreamHost&>(*this), handle);
  streams_.place(handle, carrier);
  open(id, std::move(charge), carrier, handle);
}

Handle Channel::open(RequestId id, ledger::Charge charge, std::shared_ptr<Carrier> carrier, Handle carrier_handle) {
  proto::Event event;
  proto::Opened& opened = *event.mutable_opened();
  *opened.mutable_local() = net::local_address(carrier->socket());
  *opened.mutable_peer() = net::peer_address(carrier->socket());
  const Handle handle = reserve_slot();
  try {
    streams_.place(handle, std::make_shared<Connection>(static_cast<StreamHost&>(*this), handle, shared_.buffers,
                                                        std::move(carrier), account_, std::move(charge)));
  } catch (...) {
    streams_.remove(handle);
    if (carrier_handle != Handle{}) streams_.remove(carrier_handle);
    throw;
  }
  opened.set_handle(number_of(handle));
  opened.set_carrier_handle(number_of(carrier_handle));
  reply(id, std::move(event));
  return handle;
}

Handle Channel::reserve_slot() {
  const Handle handle = streams_.reserve();
  endpoint_.reset(slot_of(handle));
  return handle;
}

void Channel::close(RequestId id, const proto::Close& request) {
  Stream& closing = stream(request.handle());
  if (request.manner() == proto::Close::GIVE_BACK) give_back(Handle{request.handle()});
  closing.close({id, request.position(), request.manner() == proto::Close::RESET});
}

// The caller still closes this channel's copy.
bool Channel::give_back(Handle handle) {
  const auto way_back = ways_back_.extract(handle);
  if (!way_back) return false;
  const Connection& accepted = connection(number_of(handle));
  return accepted.untouched() && way_back.mapped()->put(accepted.socket());
}

std::shared_ptr<const Config> Channel::config_of(const Request& request) const {
  return request.config_id() == 0 ? nullptr : configs_.get(request.config_id());
}

Stream& Channel::stream(std::uint64_t handle) const {
  Stream* found = streams_.find(Handle{handle});
  if (found == nullptr) throw Failure(proto::Error::CLOSED, "no connection has this handle");
  return *found;
}

Connection& Channel::connection(std::uint64_t handle) const {
  auto* found = dynamic_cast<Connection*>(&stream(handle));
  if (found == nullptr) throw Failure(posix_error(ENOTSOCK, "this stream only carries ciphertext"));
  return *found;
}

}  // namespace ssl2::worker
