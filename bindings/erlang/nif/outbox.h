#pragma once

#include <array>
#include <list>
#include <mutex>
#include <optional>
#include <vector>

#include "bindings/cpp/stream.h"
#include "bindings/erlang/nif/terms.h"
#include "bindings/erlang/nif/traffic.h"

namespace ssl2::nif {

// A socket's sending half. Its mutex makes all of the VM's schedulers one producer.
//
// A message that does not fit the ring is queued by reference. The first in the queue is accepted: it is written even
// if its sender dies. Those behind it wait in order, and can still be withdrawn whole.
//
// Where a process of the VM carries the ciphertext, every message is queued, and its sender waits until that process
// has passed it on. A halt would otherwise lose it, since no process runs then.
class Outbox {
 public:
  struct Sent {
    Term result;
    bool needs_service = false;
    bool needs_sweeps = false;
  };

  Outbox(const std::shared_ptr<shm::Endpoint>& channel, shm::Slot slot)
      : ring_(std::in_place, channel, slot), pool_(&channel->pool) {}

  void open();
  void set_header_bytes(unsigned bytes);

  // `term` is a binary or a list of them. If it has to wait, the result is `busy' without a reference, and otherwise
  // `wait', followed later by the message {Reference, Result}.
  Sent send(Env env, Term term, std::optional<Term> reference, Budget& budget);
  // Returns false if the message has been answered already.
  bool withdraw(Env env, Term reference);
  // Accepts the messages that wait, as the rest of the first one. Not for a socket with a carrier.
  void accept_waiting(Env env);
  // Writes queued messages. Returns true if it stopped only for the budget.
  bool pump(Env env, Budget& budget);

  // The process that carries the ciphertext. It gets the message `encrypted' when transit() has stopped `encrypting'.
  void set_carrier(const ErlNifPid& carrier);
  // The state of the accepted message: `none', `encrypting', or `encrypted' once all its ciphertext can be read.
  Term transit();
  // After `encrypted': answers its sender, and accepts the next. Returns true if there is one to pump.
  bool passed_on(Env env);

  // Takes no more messages, and refuses those that wait. Returns the position at which the stream ends.
  shm::Position end(Env env);
  // Arranges for {Reference, ok} when the queue is empty. Returns false if it is already.
  bool notify_when_written(Env env, Term reference);
  // Drops the queue. `reason` is an atom.
  void fail(Env env, Term reason);
  // After fail(): lets go of the ring. Its storage is freed only if the engine has answered Close.
  enum class Engine : std::uint8_t { may_be_reading, has_let_go };
  void release(Engine engine);

  // While the VM halts, no process can be told anything. This ends the stream after the accepted message.
  void end_for_halt();
  // Writes some of that message. Returns true if more of it is left.
  bool write_for_halt();

  void sweep();
  [[nodiscard]] std::size_t queued_bytes();
  [[nodiscard]] Term traffic(Env env);

 private:
  enum class State : std::uint8_t { before_handshake, open, ended };
  class Data;
  struct Message {
    OwnEnv env = new_env();    // Keeps the binaries alive.
    std::vector<Bytes> parts;  // What is left, last part first.
    std::size_t bytes = 0;
    std::vector<OwnEnv> joined;  // Those of the messages that accept_waiting() has added to it.
    ErlNifPid sender{};
    std::optional<Term> reference;  // While the sender waits.
    bool is_marker = false;         // Of notify_when_written().
  };
  struct Header {
    std::array<std::byte, 4> storage{};
    std::size_t size = 0;
    [[nodiscard]] Bytes bytes() const { return std::span(storage).last(size); }
  };

  [[nodiscard]] std::optional<Header> header_for(std::size_t size) const;
  std::size_t write_direct(const Header& header, const Data& data, std::size_t total, Budget& budget);
  Message& enqueue(const Header& header, const Data& data, std::size_t skip);
  void accept_first(Env env);
  bool write_queue(Env env, Budget& budget);
  bool write_first(Budget& budget);
  [[nodiscard]] bool first_is_carried() const { return carrier_ && !queue_.empty() && !queue_.front().is_marker; }
  shm::Position mark_end();
  static void answer(Env env, Message& message, Term result);

  std::mutex mutex_;
  std::optional<client::Outgoing> ring_;
  shm::Pool* pool_;  // Valid while there is a ring.
  std::list<Message> queue_;
  std::optional<ErlNifPid> carrier_;
  Traffic traffic_;
  Term refusal_ = atoms.enotconn;
  unsigned header_bytes_ = 0;
  State state_ = State::before_handshake;
  bool encrypted_ = false;  // See transit().
};

}  // namespace ssl2::nif
