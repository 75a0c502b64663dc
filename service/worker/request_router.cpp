#include "service/worker/request_router.h"

#include "service/failure.h"
#include "service/net/socket_options.h"
#include "service/worker/connection.h"

namespace ssl2::worker {

using proto::Request;

void RequestRouter::on_frame(ipc::Frame frame) {
  Request request;
  if (!request.ParseFromString(frame.payload)) throw shm::Violation("a request is malformed");
  try {
    answer(request, std::move(frame.fds));
  } catch (const shm::Violation&) {
    throw;
  } catch (const std::exception& exception) {
    host_.refuse(request.id(), error_from(exception));
  }
}

void RequestRouter::answer(const Request& request, std::vector<ipc::Fd> fds) {
  const RequestId id = request.id();
  if (request.has_roots()) configs_.define_roots(request.roots_id(), request.roots());
  if (request.has_config()) define_config(request);
  // Decrypting a key can take a second, and one read can bring dozens of keys. So the worker answers the supervisor in
  // between, or the watchdog would take it for hung.
  if (request.has_config() || request.has_load_config()) shared_.catch_up_with_supervisor();
  switch (request.body_case()) {
    case Request::kPing:
      static_cast<void>(config_of(request));
      return host_.reply(id);
    case Request::kLoadConfig:
      return load_config(request);
    case Request::kDropConfig:
      drop_config(request.drop_config().config_id());
      return host_.reply(id);
    case Request::kConnect:
      return opener_.connect(id, request.connect());
    case Request::kAccept:
      return acceptor_.accept({id, config_of(request), request.accept().listener()});
    case Request::kWithdrawAccepts:
      acceptor_.withdraw(request.withdraw_accepts().listener());
      return host_.reply(id);
    case Request::kAdopt:
      return opener_.adopt(id, request.adopt(), std::move(fds));
    case Request::kOpenCodec:
      return opener_.open_codec(id);
    default:
      return answer_for_stream(request);
  }
}

void RequestRouter::answer_for_stream(const Request& request) {
  const RequestId id = request.id();
  proto::Event event;
  switch (request.body_case()) {
    case Request::kReadPlain:
      return streams_.connection(request.read_plain().handle()).read_plain(id);
    case Request::kHandshake:
      acceptor_.forget(Handle{request.handshake().handle()});
      return streams_.connection(request.handshake().handle())
          .start_handshake(id, config_of(request), request.handshake());
    case Request::kContinueHandshake:
      return streams_.connection(request.continue_handshake().handle())
          .continue_handshake(id, config_of(request), request.continue_handshake().answer());
    case Request::kClose:
      return close(id, request.close());
    case Request::kSetOptions:
      net::set_options(streams_.connection(request.set_options().handle()).socket(), request.set_options().options());
      break;
    case Request::kGetOptions:
      *event.mutable_options() = net::get_options(streams_.connection(request.get_options().handle()).socket(),
                                                  request.get_options().options());
      break;
    case Request::kCommand:
      *event.mutable_result() = streams_.connection(request.command().handle()).run(request.command().command());
      break;
    case Request::kShutdown:
      streams_.stream(request.shutdown().handle()).shutdown(request.shutdown().position());
      break;
    default:
      throw Failure(proto::Error::BAD_REQUEST, "a worker does not know this request");
  }
  host_.reply(id, std::move(event));
}

void RequestRouter::define_config(const Request& request) {
  configs_.define(request.config_id(), request.config(), request.roots_id());
  proto::Event event;
  *event.mutable_certificates() = configs_.certificates(request.config_id());
  if (!event.certificates().certificates().empty()) host_.send(event);
}

void RequestRouter::load_config(const Request& request) {
  const proto::LoadConfig& load = request.load_config();
  configs_.load(load, request.roots_id());
  proto::Event event;
  *event.mutable_certificates() = configs_.certificates(load.config_id(), load.host());
  host_.reply(request.id(), std::move(event));
}

void RequestRouter::drop_config(std::uint64_t id) {
  proto::Event event;
  event.mutable_certificates()->set_config_id(id);
  if (!configs_.certificates(id).certificates().empty()) host_.send(event);
  configs_.drop(id);
}

void RequestRouter::close(RequestId id, const proto::Close& request) {
  Stream& closing = streams_.stream(request.handle());
  if (request.manner() == proto::Close::GIVE_BACK) acceptor_.give_back(Handle{request.handle()});
  closing.close({id, request.position(), request.manner() == proto::Close::RESET});
}

std::shared_ptr<const Config> RequestRouter::config_of(const Request& request) const {
  return request.config_id() == 0 ? nullptr : configs_.get(request.config_id());
}

}  // namespace ssl2::worker
