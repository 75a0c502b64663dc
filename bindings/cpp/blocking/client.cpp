#include "ssl2/client.h"

#include "bindings/cpp/blocking/accept_queue.h"
#include "bindings/cpp/blocking/addresses.h"
#include "bindings/cpp/blocking/errors.h"
#include "bindings/cpp/blocking/tls_config.h"

namespace ssl2 {
namespace {

using blocking::Deadline;

template <typename Part>
Part& present(const std::shared_ptr<Part>& part) {
  if (!part) throw Error(Error::Code::misuse, "the object has been moved from");
  return *part;
}

// The attachment stays until the part has been destroyed, however its owners are assigned to or destroyed.
template <typename Part>
std::shared_ptr<Part> tie(std::shared_ptr<blocking::Attachment> attachment, std::shared_ptr<Part> part) {
  struct Tied {
    std::shared_ptr<blocking::Attachment> attachment;
    std::shared_ptr<Part> part;
  };
  const auto tied = std::make_shared<Tied>(Tied{std::move(attachment), std::move(part)});
  return {tied, tied->part.get()};
}

}  // namespace

void Connection::handshake(Timeout timeout) { present(socket_).handshake(Deadline(timeout)); }

void Connection::send(std::span<const std::byte> message, Timeout timeout) {
  present(socket_).send(message, Deadline(timeout));
}

void Connection::send(std::string_view message, Timeout timeout) { send(std::as_bytes(std::span(message)), timeout); }

std::size_t Connection::recv(std::span<std::byte> into, Timeout timeout) {
  return present(socket_).recv(into, Deadline(timeout));
}

void Connection::shutdown() { present(socket_).shutdown(); }

void Connection::close(Timeout timeout) { present(socket_).close(Deadline(timeout)); }

Address Connection::local_address() const { return blocking::to_address(present(socket_).opened().local()); }

Address Connection::peer_address() const { return blocking::to_address(present(socket_).opened().peer()); }

Negotiated Connection::negotiated() const {
  const proto::Established& session = present(socket_).established();
  return {static_cast<std::uint16_t>(session.version()),
          static_cast<std::uint16_t>(session.cipher()),
          static_cast<std::uint16_t>(session.group()),
          session.alpn(),
          session.server_name(),
          {session.peer_chain().begin(), session.peer_chain().end()}};
}

Connection Listener::accept(Timeout timeout) {
  return Connection(tie(attachment_, present(queue_).accept(Deadline(timeout))));
}

void Listener::close(Timeout timeout) { present(queue_).close(Deadline(timeout)); }

Address Listener::address() const { return blocking::to_address(present(queue_).address()); }

Engine::Engine(const std::string& socket_path, Timeout timeout)
    : attachment_(std::make_shared<blocking::Attachment>(socket_path, Deadline(timeout))) {}

Connection Engine::connect(const std::string& host, std::uint16_t port, const ConnectOptions& options,
                           Timeout timeout) {
  const Deadline deadline(timeout);
  const blocking::Role role{std::make_shared<const std::string>(blocking::client_config(options)),
                            blocking::client_parameters(host, options)};
  const auto socket = blocking::Socket::connect(present(attachment_), blocking::resolve(host, port), role, deadline);
  try {
    socket->handshake(deadline);
  } catch (const Error& error) {
    throw blocking::with_advice(error, options);
  }
  return Connection(tie(attachment_, socket));
}

Listener Engine::listen(std::uint16_t port, const ListenOptions& options, Timeout timeout) {
  const auto queue = std::make_shared<blocking::AcceptQueue>(present(attachment_), port, options, Deadline(timeout));
  return {attachment_, tie(attachment_, queue)};
}

}  // namespace ssl2
