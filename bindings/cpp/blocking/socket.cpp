#include "bindings/cpp/blocking/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "bindings/cpp/blocking/errors.h"

namespace ssl2::blocking {
namespace {

proto::Event try_connect(Channel& channel, const proto::Address& address, const Deadline& deadline) {
  proto::Request request;
  proto::Connect& body = *request.mutable_connect();
  *body.mutable_address() = address;
  *body.add_options() = enabled_option(IPPROTO_TCP, TCP_NODELAY);
  if (const Timeout left = deadline.left()) {
    body.set_timeout_ms(static_cast<std::uint32_t>(std::min<std::int64_t>(left->count(), UINT32_MAX)));
  }
  const Reply reply([&channel](const proto::Event& late) {
    if (!late.has_opened()) return;
    if (const auto unwanted = channel.stream(late.opened().handle())) channel.close(unwanted, proto::Close::RESET);
  });
  channel.post(request, reply.handler());
  return reply.wait(deadline, "connecting");
}

}  // namespace

proto::SocketOption enabled_option(int level, int name) {
  const int on = 1;
  proto::SocketOption option;
  option.set_level(level);
  option.set_name(name);
  option.set_value(&on, sizeof(on));
  return option;
}

Socket::Socket(std::shared_ptr<Channel> channel, proto::Opened opened, Role role)
    : channel_(std::move(channel)),
      opened_(std::move(opened)),
      stream_(channel_->stream(opened_.handle())),
      role_(std::move(role)) {
  if (!stream_) throw Error(Error::Code::closed, "the engine's worker is gone");
}

std::shared_ptr<Socket> Socket::connect(Attachment& attachment, const std::vector<proto::Address>& addresses,
                                        const Role& role, const Deadline& deadline) {
  proto::Event event;
  for (auto address = addresses.begin(); address != addresses.end();) {
    const std::shared_ptr<Channel> channel = attachment.channel(deadline);
    event = try_connect(*channel, *address, deadline);
    if (event.has_opened()) return std::make_shared<Socket>(channel, event.opened(), role);
    if (event.error().kind() != proto::Error::DRAINING) ++address;
  }
  throw to_error(event.error());
}

void Socket::handshake(const Deadline& deadline) {
  if (closed_) throw Error(Error::Code::closed, "the connection is closed");
  if (handshake_begun_.exchange(true)) throw Error(Error::Code::misuse, "the handshake has already been made");
  proto::Request request;
  request.mutable_handshake()->set_handle(opened_.handle());
  *request.mutable_handshake()->mutable_parameters() = role_.parameters;
  const Reply reply;
  channel_->post(request, *std::exchange(role_.config, nullptr), reply.handler());
  try {
    const proto::Event event = reply.get(deadline, "shaking hands");
    if (!event.progress().has_established()) throw Error(Error::Code::internal, "the handshake did not finish");
    established_ = event.progress().established();
    is_established_ = true;
  } catch (const Error&) {
    start_closing(proto::Close::FLUSH);
    throw;
  }
}

void Socket::send(std::span<const std::byte> message, const Deadline& deadline) {
  require_handshake();
  try {
    stream_->sender.send(message, deadline);
    channel_->notice_leases();
  } catch (const SendTimeout&) {
    channel_->notice_leases();
    throw;
  } catch (const shm::Violation& violation) {
    give_up(violation);
  }
}

std::size_t Socket::recv(std::span<std::byte> into, const Deadline& deadline) {
  require_handshake();
  if (into.empty()) throw Error(Error::Code::misuse, "recv needs room for at least one byte");
  try {
    return stream_->receiver.recv(into, deadline);
  } catch (const shm::Violation& violation) {
    give_up(violation);
  }
}

void Socket::shutdown() {
  require_handshake();
  proto::Request request;
  request.mutable_shutdown()->set_handle(opened_.handle());
  request.mutable_shutdown()->set_position(
      stream_->sender.end_after_message({Error::Code::closed, "the connection is shut down for sending"}));
  const std::scoped_lock lock(ending_mutex_);
  if (!closed_ && !std::exchange(shut_down_, true)) channel_->post(request);
}

void Socket::close(const Deadline& deadline) {
  const Reply reply;
  if (start_closing(proto::Close::FLUSH, reply.handler())) static_cast<void>(reply.wait(deadline, "closing"));
}

bool Socket::start_closing(proto::Close::Manner manner, ReplyHandler on_reply) {
  const std::scoped_lock lock(ending_mutex_);
  if (closed_.exchange(true)) return false;
  channel_->close(stream_, manner, std::move(on_reply));
  return true;
}

const proto::Established& Socket::established() const {
  require_handshake();
  return established_;
}

void Socket::require_handshake() const {
  if (is_established_) return;
  if (closed_) throw Error(Error::Code::closed, "the connection is closed");
  throw Error(Error::Code::misuse, "the connection has had no handshake yet");
}

void Socket::give_up(const shm::Violation& violation) {
  const std::string reason = std::string("the engine's worker broke the protocol: ") + violation.what();
  channel_->fail(reason);
  throw Error(Error::Code::closed, reason);
}

}  // namespace ssl2::blocking
