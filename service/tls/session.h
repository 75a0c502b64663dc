#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "schemas/error.pb.h"
#include "schemas/tls.pb.h"
#include "service/tls/context.h"

namespace ssl2::tls {

// Everything outside a session. It does not know what carries its ciphertext.
class SessionHost {
 public:
  // Copies waiting ciphertext into `into`. Returns 0 if none is waiting.
  virtual std::size_t pull_ciphertext(std::span<std::byte> into) = 0;
  // Takes all of it. Any call on the session, reads too, may produce some.
  virtual void push_ciphertext(std::span<const std::byte> bytes) = 0;
  virtual void notify(proto::TlsNotice notice) = 0;

 protected:
  ~SessionHost() = default;
};

// One TLS connection's state.
class Session {
 public:
  enum class Step { established, paused, needs_input, failed };
  enum class ReadStatus { ok, needs_input, close_notify, failed };
  struct Read {
    ReadStatus status;
    std::size_t bytes;  // Above 0 exactly when the status is ok.
  };

  // Throws Failure if the parameters are bad. The host must outlive the session.
  Session(std::shared_ptr<const Context> context, const proto::HandshakeParameters& parameters, SessionHost& host);
  ~Session();

  // Goes as far as the input allows. Fills `progress` when established or paused.
  Step handshake(proto::HandshakeProgress& progress);
  // Answers a pause; call handshake() next. `context` may be null. Throws Failure if the answer does not fit.
  void answer(const proto::HandshakeAnswer& answer, std::shared_ptr<const Context> context);

  // Decrypts at most one record. `into` must not be empty.
  Read read(std::span<std::byte> into);
  // Encrypts all of `plaintext`, which another process may be changing. Returns false on failure.
  bool write(std::span<const std::byte> plaintext);
  // Reading can go on afterwards. Later calls do nothing.
  void send_close_notify();

  // Throws Failure.
  proto::TlsResult run(const proto::TlsCommand& command);

  // Why the last call failed.
  [[nodiscard]] proto::Error error() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ssl2::tls
