#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <variant>

#include "service/tls/session.h"
#include "service/worker/config.h"
#include "service/worker/meter.h"
#include "service/worker/record_path.h"
#include "service/worker/stream.h"
#include "service/worker/wire.h"

namespace ssl2::saved {
class Connection;
}

namespace ssl2::worker {

class ConfigRestorer;
class ConfigSaver;
class HandshakeLink;
class RetainedHandshakes;
class RemoteHandshake;

// One connection, from its transport's opening to its last byte. Its endings are in closing.cpp.
class Connection final : public Stream, private tls::SessionHost {
 public:
  // Without this limit, a peer could hold a descriptor for ever when the client has set no timeout.
  static constexpr std::chrono::seconds kHandshakeLimit{120};

  Connection(StreamHost& host, Handle handle, BatchBuffers& buffers, std::shared_ptr<Transport> transport,
             Account& account, ledger::Charge charge);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() override;

  // The configuration is for a handshake that is given no other.
  void accepted_from(std::uint64_t listener, std::shared_ptr<const Config> config) {
    meter_.count_under(listener);
    config_ = std::move(config);
  }

  // Requests. Those with an id are answered later. A configuration may be null.
  void read_plain(RequestId id);
  void start_handshake(RequestId id, const std::shared_ptr<const Config>& config, const proto::Handshake& request);
  void continue_handshake(RequestId id, const std::shared_ptr<const Config>& config,
                          const proto::HandshakeAnswer& answer);
  proto::TlsResult run(const proto::TlsCommand& command);

  // Throws Failure if the transport is not a socket.
  [[nodiscard]] int socket() const;
  // Nothing has been read or written, so another client could take it over.
  [[nodiscard]] bool untouched() const { return is<Untouched>(); }
  [[nodiscard]] proto::ConnectionStatus describe() const;

  // For an upgrade: stream_saving.cpp. The transport is saved apart. `handshakes` is null if the channel has none.
  [[nodiscard]] const Transport& transport() const { return wire_.transport(); }
  [[nodiscard]] const std::shared_ptr<const Config>& config() const { return config_; }
  [[nodiscard]] bool is_handshaking() const { return is<Handshaking, Paused>(); }
  void save(saved::Connection& into, ConfigSaver& configs) const;
  void restore(const saved::Connection& from, const ConfigRestorer& configs,
               const std::shared_ptr<HandshakeLink>& handshakes);
  void move_handshake_to(RetainedHandshakes& retained);

  [[nodiscard]] Weight weight() const override;
  void take_turn() override;
  void sweep() override;
  void shutdown(shm::Position position) override;
  void close(const CloseRequest& request) override;
  void abandon(bool reset) override;
  void prepare_for_exit() override;
  [[nodiscard]] PendingBytes pending_bytes() override;

 private:
  using Clock = std::chrono::steady_clock;

  // The kernel signals no event for an acknowledgement, so a closing connection polls for progress.
  static constexpr std::chrono::seconds kShortestCheckInterval{1};

  struct Untouched {};
  struct ReadingPlain {
    RequestId request;
  };
  struct AfterPlain {};
  struct Handshaking {
    RequestId request;
    Clock::time_point deadline;
    std::unique_ptr<io::Timer> timer;
    std::string host;  // The name by which it chose among the hosts of `config_`.
  };
  struct Paused {};
  struct Established {};
  struct Failed {};
  // The client has closed it or has gone, and the peer has yet to acknowledge everything.
  struct Closing {
    RequestId request;  // Answered, and 0, once the client's ring is no longer read.
    std::unique_ptr<io::Timer> next_check;
    std::uint64_t delivered;
    Clock::time_point progressed;
  };
  struct Closed {};
  using State =
      std::variant<Untouched, ReadingPlain, AfterPlain, Handshaking, Paused, Established, Failed, Closing, Closed>;

  // Each direction ends by itself, in this order.
  enum class Output : std::uint8_t {
    open,
    ending,    // The client has named the last byte, and close_notify follows it.
    cut,       // The client died, perhaps inside a message, so no close_notify follows what it left.
    flushing,  // The ring is no longer read, and the wire holds the last bytes.
    ended
  };
  enum class Input : std::uint8_t {
    open,
    ended,
    discarded  // Read and dropped: closing a socket with unread input resets it, and destroys what is undelivered.
  };
  // In the order of saved::Connection's.
  static constexpr std::array kSavedOutputs{Output::open, Output::ending, Output::cut, Output::flushing, Output::ended};
  static constexpr std::array kSavedInputs{Input::open, Input::ended, Input::discarded};

  template <typename... States>
  [[nodiscard]] bool is() const {
    return (std::holds_alternative<States>(state_) || ...);
  }

  std::span<std::byte>& waiting_ciphertext() override { return wire_.waiting(); }
  std::span<std::byte> append_ciphertext(std::size_t size) override { return wire_.append(size); }
  void notify(proto::TlsNotice notice) override;

  // connection.cpp
  void require(bool fits) const;
  RequestId enter(State next);
  void run_handshake_for(RequestId id, Clock::time_point deadline = Clock::now() + kHandshakeLimit);
  void plain_turn();
  bool handshake_turn();
  tls::Session::Step local_step(proto::HandshakeProgress& progress, proto::Error& error);
  tls::Session::Step remote_step(proto::HandshakeProgress& progress, proto::Error& error);
  void fail(proto::Error error);
  bool record_turn();

  // closing.cpp
  void end_input(std::optional<proto::Error> error);
  bool discard_input();
  void follow_marked_end();
  void end_output();
  void flush_output();
  void start_closing(RequestId id, bool reset);
  void closing_turn();
  void check_progress_in(std::chrono::seconds delay);
  [[nodiscard]] std::uint64_t delivered() const;
  [[nodiscard]] std::uint64_t unacknowledged() const;
  void finish(bool reset);

  // stream_saving.cpp
  void save_state(saved::Connection& into) const;
  void restore_state(const saved::Connection& from);

  StreamHost& host_;
  Handle handle_;
  Meter meter_;
  Wire wire_;
  // The listener's configuration. Once the handshake has started, it is set only until a host has been chosen by SNI.
  std::shared_ptr<const Config> config_;
  std::optional<tls::Session> session_;
  std::unique_ptr<RemoteHandshake> remote_;  // In place of the session, for a handshake from before an upgrade.
  Sender sender_;
  Receiver receiver_;
  State state_;
  std::uint64_t data_end_ = 0;  // From Output::flushing on: where on the wire the client's last byte ends.
  Output output_ = Output::open;
  Input input_ = Input::open;
  Weight weight_ = Weight::light;
};

}  // namespace ssl2::worker
