#include "bindings/erlang/nif/inbox.h"

namespace ssl2::nif {
namespace {

using Kind = PacketReader::Next::Kind;

constexpr int kMaxActiveCount = 32767;
// The largest packet that is sent along with a wake-up. The woken process copies a larger one itself, so that bulk data
// does not pass through the single dispatcher.
constexpr std::size_t kMaxWakeUpPacketBytes = 4096;

}  // namespace

Term Inbox::configure(Env env, Term options, unsigned& header_bytes) {
  const std::scoped_lock lock(mutex_);
  if (state_ == State::closed) return make_error(env, atoms.closed);
  for (Term option = 0; enif_get_list_cell(env, options, &option, &options) != 0;) {
    const std::span<const Term> pair = get_tuple(env, option, 2);
    if (pair[0] == atoms.active) {
      if (!set_active(env, pair[1])) return make_error(env, atoms.einval);
    } else if (pair[0] == atoms.exit_on_close) {
      exit_on_close_ = pair[1] == atoms.true_;
    } else {
      expect(reader_.set(env, pair[0], pair[1]));
    }
  }
  header_bytes = reader_.header_bytes();
  return atoms.ok;
}

bool Inbox::set_active(Env env, Term value) {
  int change = 0;
  if (enif_get_int(env, value, &change) == 0) {
    active_ = value == atoms.once ? kOnce : value == atoms.true_ ? kAlways : 0;
    return true;
  }
  const std::int64_t count = std::int64_t{std::max(active_, 0)} + change;
  if (count > kMaxActiveCount) return false;
  active_ = static_cast<int>(std::max<std::int64_t>(count, 0));
  if (active_ == 0) ++passive_messages_;
  return true;
}

Term Inbox::settings(Env env) {
  const std::scoped_lock lock(mutex_);
  if (state_ == State::closed) return make_error(env, atoms.closed);
  Term active = active_ == kOnce ? atoms.once : make_bool(active_ == kAlways);
  if (active_ > 0) active = enif_make_int(env, active_);
  Term map = reader_.settings(env);
  enif_make_map_put(env, map, atoms.active, active, &map);
  enif_make_map_put(env, map, atoms.exit_on_close, make_bool(exit_on_close_), &map);
  return make_ok(env, map);
}

Term Inbox::traffic(Env env) {
  const std::scoped_lock lock(mutex_);
  return reader_.traffic.term(env);
}

std::size_t Inbox::unread_bytes() {
  const std::scoped_lock lock(mutex_);
  return reader_.input.size();
}

void Inbox::open() {
  const std::scoped_lock lock(mutex_);
  if (state_ == State::before_handshake) state_ = State::open;
}

bool Inbox::set_owner(Env env, const ErlNifPid& owner, bool& alive) {
  const std::scoped_lock lock(mutex_);
  if (state_ == State::closed) return false;
  if (monitor_) enif_demonitor_process(env, socket_, &*monitor_);
  messenger_.set_owner(owner);
  alive = enif_monitor_process(env, socket_, &owner, &monitor_.emplace()) == 0;
  if (!alive) monitor_.reset();
  return true;
}

Term Inbox::owner(Env env) {
  const std::scoped_lock lock(mutex_);
  return monitor_ ? make_ok(env, enif_make_pid(env, &messenger_.owner())) : make_error(env, atoms.closed);
}

bool Inbox::is_owner(const ErlNifPid& pid) {
  const std::scoped_lock lock(mutex_);
  return monitor_ && enif_compare_pids(&messenger_.owner(), &pid) == 0;
}

Inbox::Outcome Inbox::receive(Env env, std::size_t length, Term reference, Budget& budget) {
  const std::scoped_lock lock(mutex_);
  if (state_ == State::closed) return {make_error(env, atoms.closed)};
  if (state_ == State::before_handshake) return {make_error(env, end_ ? atoms.closed : atoms.enotconn)};
  if (!can_receive(length)) return {make_error(env, atoms.einval)};
  const PacketReader::Next found = next(env, length, budget);
  reader_.input.release();
  switch (found.kind) {
    case Kind::packet:
      return {make_ok(env, found.term)};
    case Kind::undecoded:
      return {found.term};
    case Kind::out_of_budget:
      return {atoms.more};
    case Kind::error:
      return {make_error(env, api_.error_reason(env, found.term)), false, report_end(env)};
    case Kind::incomplete:
      break;
  }
  waiters_.push_back({self(env), PooledReference(reference), length});
  return {atoms.wait};
}

bool Inbox::can_receive(std::size_t length) const { return active_ == 0 && (length == 0 || reader_.is_raw()); }

// `incomplete' means that the engine will say when more has come. The stream's end comes as `error'.
PacketReader::Next Inbox::next(Env env, std::size_t length, Budget& budget) {
  for (;;) {
    const PacketReader::Next found = reader_.next(env, length, budget);
    if (found.kind == Kind::error) {
      reader_.input.discard();
      record_end(found.term);
    }
    if (found.kind != Kind::incomplete) return found;
    if (!reader_.input.await_data()) continue;
    if (!end_) return found;
    return {Kind::error, state_ == State::end_reported ? atoms.closed : enif_make_copy(env, *end_)};
  }
}

void Inbox::stop_waiting(Term reference) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(waiters_, [&](const Waiter& waiter) { return waiter.reference.is(reference); });
}

// If an active socket has no message, this also asks the engine for a notification when data comes.
bool Inbox::has_message() {
  if (passive_messages_ > 0) return true;
  if (active_ == 0 || state_ != State::open) return false;
  return end_ || reader_.input.size() > 0 || !reader_.input.await_data();
}

Inbox::Outcome Inbox::deliver(Env env, bool can_decode, const ErlNifPid& dispatcher, Budget& budget) {
  const std::scoped_lock lock(mutex_);
  send_to_lone_waiter(env, budget);
  wake_waiters(env);
  if (active_ == 0 && passive_messages_ == 0) return {};
  Outcome outcome;
  if (messenger_.may_send(env)) {
    outcome = send_messages(env, can_decode, budget);
  } else if (has_message()) {
    return {messenger_.sync_request(env, atoms.sync_first)};
  }
  const bool is_dispatchers_turn = active_ != 0 && outcome.result == atoms.ok;
  if (is_dispatchers_turn && !messenger_.is_free_for(dispatcher))
    outcome.result = messenger_.sync_request(env, atoms.sync);
  return outcome;
}

void Inbox::synced(std::uint64_t mark) {
  const std::scoped_lock lock(mutex_);
  messenger_.synced(mark);
}

Inbox::Outcome Inbox::send_messages(Env env, bool can_decode, Budget& budget) {
  for (; passive_messages_ > 0; --passive_messages_) {
    messenger_.send(env, enif_make_tuple2(env, api_.passive, socket_term(env)));
  }
  Outcome outcome;
  bool stop = state_ == State::closed || state_ == State::before_handshake;
  while (!stop && active_ != 0) {
    const PacketReader::Next found =
        budget.left() == 0 ? PacketReader::Next{Kind::out_of_budget} : next(env, 0, budget);
    stop = found.kind != Kind::packet;
    budget.spend(Budget::kStep);
    if (found.kind == Kind::packet) send_packet(env, found.term);
    if (found.kind == Kind::undecoded && can_decode) outcome.result = found.term;
    outcome.needs_service = found.kind == Kind::out_of_budget || (found.kind == Kind::undecoded && !can_decode);
    if (found.kind == Kind::error && state_ == State::open) {
      // The socket closes before its owner is told. Otherwise the owner could still send afterwards, and get `ok'.
      outcome.finished = report_end(env);
      send_end(env, found.term);
    }
  }
  reader_.input.release();
  return outcome;
}

Term Inbox::commit(Env env, std::uint64_t mark, bool as_message, Term verdict) {
  const std::scoped_lock lock(mutex_);
  if (state_ == State::closed || !reader_.is_current(mark) || as_message != (active_ != 0)) return atoms.stale;
  if (as_message && (passive_messages_ > 0 || !messenger_.may_send(env))) return atoms.stale;
  int arity = 0;
  const Term* fields = nullptr;
  expect(enif_get_tuple(env, verdict, &arity, &fields) != 0 && arity >= 2);
  if (fields[0] == atoms.more) {
    reader_.need(get_uint(env, fields[1]));
  } else if (fields[0] == atoms.error) {
    reader_.input.discard();
    record_end(fields[1]);
  } else {
    const std::uint64_t consumed = get_uint(env, fields[1]);
    expect(arity == 4);
    if (consumed > reader_.input.size()) return atoms.stale;
    reader_.commit(consumed, fields[2] == atoms.true_);
    reader_.input.release();
    if (as_message) send_packet(env, fields[3]);
  }
  return atoms.ok;
}

void Inbox::send_packet(Env env, Term packet) {
  const Term socket = socket_term(env);
  messenger_.send(env, enif_make_tuple3(env, api_.data, socket, packet));
  if (active_ == kOnce) {
    active_ = 0;
  } else if (active_ > 0 && --active_ == 0) {
    messenger_.send(env, enif_make_tuple2(env, api_.passive, socket));
  }
}

void Inbox::send_end(Env env, Term reason) {
  const Term socket = socket_term(env);
  const bool is_error = reason != atoms.closed;
  if (is_error) messenger_.send(env, enif_make_tuple3(env, api_.error, socket, api_.error_reason(env, reason)));
  if (!is_error || !api_.has_ssl_errors) messenger_.send(env, enif_make_tuple2(env, api_.closed, socket));
  active_ = 0;
}

// Returns true if the socket is now closed, as exit_on_close asks.
bool Inbox::report_end(Env env) {
  state_ = State::end_reported;
  if (!exit_on_close_) return false;
  outbox_.end(env);
  close_locked(env);
  return true;
}

void Inbox::record_end(Term reason) {
  end_env_ = enif_is_atom(nullptr, reason) != 0 ? nullptr : new_env();
  end_ = end_env_ ? enif_make_copy(end_env_.get(), reason) : reason;
}

void Inbox::end_at(shm::Position position, Term reason) {
  const std::scoped_lock lock(mutex_);
  reader_.input.check_end(position);
  if (!end_) record_end(reason);
}

void Inbox::stop(Unread unread) {
  const std::scoped_lock lock(mutex_);
  if (!end_) record_end(atoms.closed);
  unread == Unread::keep ? reader_.input.leave_ring() : reader_.input.discard();
}

void Inbox::orphan() {
  const std::scoped_lock lock(mutex_);
  if (!end_) record_end(atoms.closed);
}

// Sends a small packet with the wake-up, which spares the only waiter a second NIF call. The packet is consumed only if
// that process is alive to get it.
void Inbox::send_to_lone_waiter(Env env, Budget& budget) {
  if (waiters_.size() != 1 || state_ != State::open || reader_.input.size() > kMaxWakeUpPacketBytes) return;
  const Waiter& waiter = waiters_.front();
  if (!can_receive(waiter.length)) return;
  const PacketReader::Next found = reader_.peek(env, waiter.length, budget);
  if (found.kind == Kind::packet) {
    const Term message = enif_make_tuple2(env, waiter.reference.copy_to(env), make_ok(env, found.term));
    if (enif_send(env, &waiter.pid, nullptr, message) != 0) reader_.commit(found.bytes, false);
    waiters_.clear();
  }
  reader_.input.release();
}

void Inbox::wake_waiters(Env env) {
  for (const Waiter& waiter : waiters_) {
    send(env, waiter.pid, enif_make_tuple2(env, waiter.reference.copy_to(env), atoms.more));
  }
  waiters_.clear();
}

bool Inbox::close(Env env) {
  const std::scoped_lock lock(mutex_);
  if (state_ == State::closed) return false;
  close_locked(env);
  return true;
}

void Inbox::close_locked(Env env) {
  state_ = State::closed;
  reader_.input.discard();
  wake_waiters(env);
  if (monitor_) enif_demonitor_process(env, socket_, &*monitor_);
  monitor_.reset();
  passive_messages_ = 0;
}

}  // namespace ssl2::nif
