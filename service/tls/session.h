#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "schemas/error.pb.h"
#include "schemas/tls.pb.h"
#include "service/record/reader.h"
#include "service/record/writer.h"
#include "service/tls/context.h"

namespace ssl2::tls {

class Established;

// Everything outside a session, which does not know what carries its ciphertext. Any call, reads too, may append some.
class SessionHost : public record::Output {
 public:
  // The session advances it past what it takes, and may overwrite that. No other process may be able to write it.
  virtual std::span<std::byte>& waiting_ciphertext() = 0;
  virtual void notify(proto::TlsNotice notice) = 0;

 protected:
  ~SessionHost() = default;
};

// One TLS connection's state: BoringSSL's during the handshake, and our own record layer's after it.
class Session {
 public:
  enum class Step { established, paused, needs_input, failed };
  using Read = record::Reader::Read;
  using ReadStatus = record::Reader::Status;

  // Throws Failure if the parameters are bad. The host must outlive the session.
  Session(std::shared_ptr<const Context> context, const proto::HandshakeParameters& parameters, SessionHost& host);
  // Goes on where an established session of another process has stopped. A client makes no more sessions of tickets,
  // since that takes the SSL.
  Session(const saved::Session& session, SessionHost& host);
  // Takes over a handshake in progress, for another host.
  Session(Session&& handshaking, SessionHost& host);
  ~Session();

  [[nodiscard]] bool is_established() const { return established_ != nullptr; }
  // It must be established. Only one of the two copies may go on, or nonces would repeat.
  void save(saved::Session& into) const;

  // Before the handshake: the host gets a notice for each of its messages.
  void trace();
  // Goes as far as the input allows. Fills `progress` when established or paused.
  Step handshake(proto::HandshakeProgress& progress);
  // Answers a pause; call handshake() next. `context` may be null. Throws Failure if the answer does not fit.
  void answer(const proto::HandshakeAnswer& answer, std::shared_ptr<const Context> context);

  // Decrypts waiting records until `into`, which another process may be changing, is full.
  Read read(std::span<std::byte> into);
  // Encrypts all of `plaintext`, which another process may be changing. Returns false on failure.
  bool write(std::span<const std::byte> plaintext);
  // Reading can go on afterwards. Later calls do nothing.
  void send_close_notify();

  // Throws Failure.
  proto::TlsResult run(const proto::TlsCommand& command);

  // Empty before the hello, and once the handshake is over.
  [[nodiscard]] std::string_view server_name() const;
  // Why the last call failed.
  [[nodiscard]] proto::Error error() const;
  // Input that it has taken and not yet delivered.
  [[nodiscard]] std::size_t held_bytes() const;

 private:
  struct Handshaking;
  // Exactly one of them is set.
  std::unique_ptr<Handshaking> handshaking_;
  std::unique_ptr<Established> established_;
};

}  // namespace ssl2::tls
