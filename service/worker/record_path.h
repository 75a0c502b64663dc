// The two directions of an established connection: straight out of a ring into records, and straight back.
#pragma once

#include <optional>

#include "service/tls/session.h"
#include "service/worker/wire.h"
#include "shm/ring_reader.h"
#include "shm/ring_writer.h"

namespace ssl2::saved {
class Receiver;
class Sender;
}  // namespace ssl2::saved

namespace ssl2::worker {

struct Turn {
  std::size_t bytes = 0;  // Plaintext that was moved.
  bool again = false;     // There is more to do. Otherwise the ring or the transport says when there is.
};

// From the client's ring to the wire.
class Sender {
 public:
  Sender(shm::Endpoint& endpoint, shm::Slot slot) : ring_(endpoint, slot) {}

  Turn run(tls::Session& session, Wire& wire);

  // Nothing follows `position`, which the ring may not have reached yet. The first call counts.
  void end_at(shm::Position position);
  // The client has gone, so the ring holds all that is left. Returns true if that reaches an end that it had named.
  bool cut_short();
  // Everything up to the end has gone to the transport, or never will.
  [[nodiscard]] bool finished() const { return failure_ || (end_ && released_ == *end_); }
  [[nodiscard]] const std::optional<proto::Error>& failure() const { return failure_; }
  void fail(const proto::Error& error);
  [[nodiscard]] std::optional<shm::Position> marked_end() const { return ring_.marked_end(); }
  // What has yet to go to the transport: up to the end if there is one, and otherwise what the ring holds.
  [[nodiscard]] std::uint64_t unsent() { return end_.value_or(ring_.position() + sendable()) - released_; }

  void save(saved::Sender& into) const;
  void restore(const saved::Sender& from);

 private:
  std::size_t encrypt_batch(tls::Session& session);
  std::size_t sendable();

  shm::RingReader ring_;
  shm::Position released_ = 0;
  std::optional<shm::Position> end_;
  std::optional<proto::Error> failure_;
};

// From the wire to the client's ring.
class Receiver {
 public:
  struct End {
    std::optional<proto::Error> error;  // None after close_notify.
  };

  Receiver(shm::Endpoint& endpoint, shm::Slot slot) : ring_(endpoint, slot) {}

  Turn run(tls::Session& session, Wire& wire);

  [[nodiscard]] const std::optional<End>& end() const { return end_; }
  [[nodiscard]] shm::Position position() const { return ring_.position(); }
  void sweep() { ring_.sweep(); }
  void reclaim() { ring_.reclaim(); }

  void save(saved::Receiver& into) const;
  void restore(const saved::Receiver& from);

 private:
  std::size_t read_limit();
  bool decrypt_waiting(tls::Session& session, Wire& wire);

  shm::RingWriter ring_;
  bool needs_input_ = true;  // The session holds no plaintext and no whole record.
  std::optional<End> end_;
};

// What to report when a transport ends with this errno, or with 0, before close_notify.
proto::Error transport_error(int number);

}  // namespace ssl2::worker
