#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "service/tls/session.h"
#include "service/worker/meter.h"
#include "service/worker/record_path.h"
#include "service/worker/stream.h"
#include "service/worker/wire.h"

namespace ssl2::worker {

// One connection, from its carrier's opening to its last byte.
class Connection final : public Stream, private tls::SessionHost {
 public:
  // Without this limit, a peer could hold a descriptor for ever when the client has set no timeout.
  static constexpr std::chrono::seconds kHandshakeLimit{120};
  // How long a closed connection may deliver nothing before the rest is dropped.
  static constexpr std::chrono::seconds kStallLimit{30};

  Connection(StreamHost& host, Handle handle, BatchBuffers& buffers, std::shared_ptr<Carrier> carrier, Account& account,
             ledger::Charge charge);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() override;

  // Requests. Those with an id are answered later.
  void read_plain(RequestId id);
  void start_handshake(RequestId id, std::shared_ptr<const tls::Context> context, const proto::Handshake& request);
  void continue_handshake(RequestId id, std::shared_ptr<const tls::Context> context,
                          const proto::HandshakeAnswer& answer);
  proto::TlsResult run(const proto::TlsCommand& command);

  // Throws Failure if the carrier is not a socket.
  [[nodiscard]] int socket() const;
  // Nothing has been read or written, so another client could take it over.
  [[nodiscard]] bool untouched() const { return phase_ == Phase::opened && !touched_; }
  [[nodiscard]] proto::ConnectionStatus describe() const;

  [[nodiscard]] Weight weight() const override;
  void take_turn() override;
  void sweep() override;
  void shutdown(shm::Position position) override;
  void close(const Closing& closing) override;
  void abandon(bool reset) override;

 private:
  enum class Phase : std::uint8_t { opened, reading_plain, handshaking, paused, established, failed, finished };

  std::size_t pull_ciphertext(std::span<std::byte> into) override { return wire_.pull(into); }
  void push_ciphertext(std::span<const std::byte> bytes) override { wire_.push(bytes); }
  void notify(proto::TlsNotice notice) override;

  void require(Phase phase) const;
  void run_handshake_for(RequestId id);
  bool plain_turn();
  bool handshake_turn();
  void fail_request(const proto::Error& error);
  bool record_turn();
  void report_ends();
  void end_output();
  void start_closing(RequestId id, bool reset);
  bool closing_turn();
  void watch_progress(std::uint64_t delivered_before, std::chrono::seconds stalled);
  [[nodiscard]] std::uint64_t delivered() const;
  void finish(bool reset);

  StreamHost& host_;
  Handle handle_;
  Meter meter_;
  Wire wire_;
  std::optional<tls::Session> session_;
  Sender sender_;
  std::optional<Receiver> receiver_;  // Gone once the client has closed.
  std::unique_ptr<io::Timer> timer_;  // Only during the handshake and the close.
  RequestId pending_ = 0;
  Phase phase_ = Phase::opened;
  bool touched_ = false;
  bool heavy_ = false;
  bool closed_by_client_ = false;
  bool owes_close_notify_ = false;
  bool output_ended_ = false;
  bool input_ended_ = false;
  bool write_failure_reported_ = false;
};

}  // namespace ssl2::worker
