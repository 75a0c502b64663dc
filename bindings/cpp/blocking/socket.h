#pragma once

#include "bindings/cpp/blocking/attachment.h"

namespace ssl2::blocking {

// The TLS side that a connection is to take.
struct Role {
  std::shared_ptr<const std::string> config;
  proto::HandshakeParameters parameters;
};

// One connection, from its opening to its close. Connection in ssl2/client.h has the contracts.
class Socket {
 public:
  // Throws Error if the channel has ended since it opened the connection.
  Socket(std::shared_ptr<Channel> channel, proto::Opened opened, Role role);
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() { start_closing(proto::Close::FLUSH); }

  static std::shared_ptr<Socket> connect(Attachment& attachment, const std::vector<proto::Address>& addresses,
                                         const Role& role, const Deadline& deadline);

  void handshake(const Deadline& deadline);
  void send(std::span<const std::byte> message, const Deadline& deadline);
  std::size_t recv(std::span<std::byte> into, const Deadline& deadline);
  void shutdown();
  void close(const Deadline& deadline);
  // Returns false, and does nothing, if it has been called before.
  bool start_closing(proto::Close::Manner manner, ReplyHandler on_reply = {});

  [[nodiscard]] const proto::Opened& opened() const { return opened_; }
  [[nodiscard]] const proto::Established& established() const;

 private:
  void require_handshake() const;
  [[noreturn]] void give_up(const shm::Violation& violation);

  std::shared_ptr<Channel> channel_;
  proto::Opened opened_;
  std::shared_ptr<Stream> stream_;
  Role role_;
  proto::Established established_;  // Written once, before `is_established_` is raised.
  std::atomic<bool> is_established_ = false;
  std::atomic<bool> handshake_begun_ = false;

  std::mutex ending_mutex_;  // Keeps a Shutdown from following the Close.
  bool shut_down_ = false;
  std::atomic<bool> closed_ = false;
};

proto::SocketOption enabled_option(int level, int name);

}  // namespace ssl2::blocking
