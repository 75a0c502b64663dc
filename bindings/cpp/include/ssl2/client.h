// A blocking TLS client and server on an ssl2 engine.
//
//   ssl2::Engine engine("/run/ssl2/engine.sock");
//   ssl2::Connection connection = engine.connect("example.org", 443);
//   connection.send("GET / HTTP/1.0\r\n\r\n");
//   std::array<std::byte, 4096> buffer;
//   while (std::size_t count = connection.recv(buffer)) use(buffer, count);
//
// Every failure is an ssl2::Error. Any method may be called from several threads at once, and close() wakes those that
// wait; only moving or destroying an object needs the others to have left it. Copies of an object stand for the
// same thing, which closes with the last of them. None of it survives fork().
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace ssl2 {

namespace blocking {
class AcceptQueue;
class Attachment;
class Socket;
}  // namespace blocking

// None means no limit.
using Timeout = std::optional<std::chrono::milliseconds>;

class Error : public std::runtime_error {
 public:
  enum class Code : std::uint8_t {
    timeout,
    closed,   // The connection, the listener or the engine is gone.
    system,   // number() is the errno.
    resolve,  // The host has no address.
    alert,    // number() is the TLS alert that was sent or received.
    option,   // An option, or a file that it names, cannot be used.
    refused,  // The engine does not allow it: a quota, a permission, or no common protocol version.
    misuse,   // The call does not fit the object's state.
    internal,
  };

  Error(Code code, const std::string& text, int number = 0) : runtime_error(text), code_(code), number_(number) {}

  [[nodiscard]] Code code() const { return code_; }
  [[nodiscard]] int number() const { return number_; }

 private:
  Code code_;
  int number_;
};

// The first sent() bytes of the message are on their way, and the connection can take the rest.
class SendTimeout : public Error {
 public:
  explicit SendTimeout(std::size_t sent) : Error(Code::timeout, "timed out while sending"), sent_(sent) {}

  [[nodiscard]] std::size_t sent() const { return sent_; }

 private:
  std::size_t sent_;
};

// Files are PEM or DER. This process reads them, in connect() or listen().
struct TlsOptions {
  std::string certificate_file{};  // With its chain.
  std::string key_file{};          // By default the certificate's file.
  std::optional<std::string> password{};
  std::string identity{};  // In place of those three: a certificate and key that the engine holds.

  // A client's default is the system's trust store. A server that has roots requires a certificate of each client.
  std::string roots_file{};
  std::string crl_file{};

  bool allow_tls12 = true;
  std::vector<std::uint16_t> groups{};  // By their numbers in the TLS registry.
  std::vector<std::string> alpn{};
};

struct ConnectOptions {
  TlsOptions tls{};
  bool verify = true;
  std::string server_name{};  // The name or IP address that the certificate must have. By default the host.
};

struct ListenOptions {
  TlsOptions tls{};
  std::string ip = "0.0.0.0";
  std::uint32_t backlog = 1024;
  bool shared = false;  // Other programs of this user may listen on the same port.
};

struct Address {
  std::string ip;
  std::uint16_t port = 0;

  bool operator==(const Address&) const = default;
};

// Versions, suites and groups go by their numbers in the TLS registries.
struct Negotiated {
  std::uint16_t version = 0;
  std::uint16_t cipher = 0;
  std::uint16_t group = 0;
  std::string alpn;
  std::string server_name;
  std::vector<std::string> peer_chain;  // DER, leaf first.
};

// Its destructor closes without waiting; the engine still delivers what was sent.
class Connection {
 public:
  // For an accepted connection, once. If it fails or times out, the connection is closed.
  void handshake(Timeout timeout = {});

  // Returns when the engine has all of it. Messages from several threads do not interleave. Throws SendTimeout.
  void send(std::span<const std::byte> message, Timeout timeout = {});
  void send(std::string_view message, Timeout timeout = {});
  // At least one byte, or 0 after the peer's close_notify. An end without one is an error. A timeout loses nothing.
  std::size_t recv(std::span<std::byte> into, Timeout timeout = {});

  // Sends close_notify after all that was sent. Reading goes on.
  void shutdown();
  // Waits until the engine has taken all that was sent, or has given up on the peer. After a timeout it keeps trying.
  void close(Timeout timeout = {});

  [[nodiscard]] Address local_address() const;
  [[nodiscard]] Address peer_address() const;
  [[nodiscard]] Negotiated negotiated() const;

 private:
  friend class Engine;
  friend class Listener;
  explicit Connection(std::shared_ptr<blocking::Socket> socket) : socket_(std::move(socket)) {}

  std::shared_ptr<blocking::Socket> socket_;
};

// Its destructor closes without waiting.
class Listener {
 public:
  // A TCP connection, on which to call handshake(). A timeout loses no connection.
  Connection accept(Timeout timeout = {});
  // Returns when the port is free.
  void close(Timeout timeout = {});

  [[nodiscard]] Address address() const;

 private:
  friend class Engine;
  Listener(std::shared_ptr<blocking::Attachment> attachment, std::shared_ptr<blocking::AcceptQueue> queue)
      : attachment_(std::move(attachment)), queue_(std::move(queue)) {}

  std::shared_ptr<blocking::Attachment> attachment_;
  std::shared_ptr<blocking::AcceptQueue> queue_;
};

// An attachment to a running ssl2d, which lasts while it or any of its connections and listeners does. It has a thread
// of its own, and one for each worker. If the engine dies, its connections report `closed`, and so do connect() and
// listen() until another engine is there. Listeners stay open, and accept() waits.
class Engine {
 public:
  explicit Engine(const std::string& socket_path, Timeout timeout = std::chrono::seconds(10));

  // Tries each of the host's addresses, then shakes hands. The timeout does not interrupt the system's resolver.
  Connection connect(const std::string& host, std::uint16_t port, const ConnectOptions& options = {},
                     Timeout timeout = {});
  // A certificate or key that cannot be used fails here.
  Listener listen(std::uint16_t port, const ListenOptions& options, Timeout timeout = {});

 private:
  std::shared_ptr<blocking::Attachment> attachment_;
};

}  // namespace ssl2
