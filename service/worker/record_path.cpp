#include "service/worker/record_path.h"

#include <algorithm>

#include "service/failure.h"

namespace ssl2::worker {
namespace {

constexpr std::size_t kRecordBytes = std::size_t{16} * 1024;

}  // namespace

proto::Error transport_error(int number) {
  const bool is_close = number == 0 || number == ECONNRESET || number == EPIPE;
  return is_close ? make_error(proto::Error::CLOSED, "the peer has closed the connection")
                  : posix_error(number, "the connection failed");
}

Turn Sender::run(tls::Session& session, Wire& wire) {
  if (failure_) return {};
  Turn turn;
  if (wire.flush()) turn.bytes = encrypt_batch(session);
  // Ring space is released before the system call, so that the client can refill it meanwhile. The last bytes are
  // released only once the transport has their ciphertext, because a carrier in the VM takes an empty ring as that
  // signal.
  const bool more = sendable() > 0;
  if (more) ring_.release();
  if (!wire.flush()) return turn;
  if (wire.output_error() != 0) fail(transport_error(wire.output_error()));
  if (failure_) return turn;
  ring_.release();
  released_ = ring_.position();
  turn.again = more || (!finished() && !ring_.await_data());
  return turn;
}

std::size_t Sender::encrypt_batch(tls::Session& session) {
  const std::size_t total = std::min(sendable(), kBatchBytes);
  for (std::size_t done = 0; done < total;) {
    const std::span<const std::byte> run = ring_.peek();
    const std::size_t count = std::min(run.size(), total - done);
    if (!session.write(run.first(count))) {
      fail(session.error());
      return done;
    }
    ring_.consume(count);
    done += count;
  }
  return total;
}

std::size_t Sender::sendable() {
  const std::size_t available = ring_.available();
  return end_ ? std::min<std::uint64_t>(available, *end_ - ring_.position()) : available;
}

void Sender::end_at(shm::Position position) {
  if (!end_) end_ = std::max(position, ring_.position());
}

bool Sender::cut_short() {
  const shm::Position last = ring_.position() + sendable();
  return std::exchange(end_, last) == last;
}

void Sender::fail(const proto::Error& error) {
  if (!failure_) failure_ = error;
}

Turn Receiver::run(tls::Session& session, Wire& wire) {
  if (end_) return {};
  const shm::Position start = ring_.position();
  if (needs_input_ && wire.transport().may_have_input()) wire.fill(read_limit());
  needs_input_ = needs_input_ && wire.waiting().empty();
  const bool had_room = decrypt_waiting(session, wire);
  ring_.publish();
  if (needs_input_ && wire.input_end()) end_ = End{transport_error(*wire.input_end())};
  const bool again = !end_ && (had_room ? wire.transport().may_have_input() : !ring_.await_room());
  return {ring_.position() - start, again};
}

// Ciphertext that does not fit the ring has to be copied aside, so read little more than fits. The session may be
// holding most of a record already.
std::size_t Receiver::read_limit() { return std::max(ring_.room(), 2 * kRecordBytes) - kRecordBytes; }

// Returns false if it stopped for lack of room.
bool Receiver::decrypt_waiting(tls::Session& session, Wire& wire) {
  while (!needs_input_ && !end_) {
    const std::span<std::byte> room = ring_.reserve(session.held_bytes() + wire.waiting().size());
    if (room.empty()) return false;
    const tls::Session::Read read = session.read(room);
    ring_.commit(read.bytes);
    needs_input_ = read.status == tls::Session::ReadStatus::needs_input;
    if (read.status == tls::Session::ReadStatus::close_notify) end_ = End{};
    if (read.status == tls::Session::ReadStatus::failed) end_ = End{session.error()};
  }
  return true;
}

}  // namespace ssl2::worker
