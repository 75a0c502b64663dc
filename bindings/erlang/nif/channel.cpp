#include "bindings/erlang/nif/channel.h"

#include <thread>

#include "bindings/erlang/nif/halt.h"

namespace ssl2::nif {
namespace {

constexpr std::size_t kSocketsPerSweepStep = 1024;
constexpr std::size_t kBulkBytes = std::size_t{64} * 1024;

}  // namespace

Channel::Channel(std::shared_ptr<shm::Endpoint> endpoint, const ErlNifPid& dispatcher,
                 std::chrono::microseconds spin_limit)
    : endpoint_(std::move(endpoint)), dispatcher_(dispatcher) {
  spinner_.set_limit(spin_limit);
}

Channel::~Channel() { halt::remove(*this); }

void Channel::start(Env env) {
  enif_monitor_process(env, this, &dispatcher_, nullptr);
  halt::add(*this);
  select_doorbell(env, ERL_NIF_SELECT_READ);
}

void Channel::select_doorbell(Env env, int mode) {
  enif_select(env, endpoint_->doorbell.fd(), static_cast<ErlNifSelectFlags>(mode), this, nullptr, atoms.undefined);
}

// Runs when the dispatcher has exited. Sockets are left only if it was killed, since it otherwise calls end() first.
void Channel::down(Env env, const ErlNifPid& /*pid*/) {
  halt::remove(*this);
  const std::scoped_lock lock(mutex_);
  for (const auto& [slot, socket] : sockets_) socket->abandon(env);
  sockets_.clear();
  select_doorbell(env, ERL_NIF_SELECT_STOP);
}

Resource<Socket> Channel::open(std::uint64_t handle, const Api& api) {
  const std::scoped_lock lock(mutex_);
  const shm::Slot slot = client::slot_of(*endpoint_, handle);
  if (sockets_.contains(slot)) throw shm::Violation("the engine has handed out a slot that is in use");
  return sockets_.emplace(slot, Resource<Socket>::make(endpoint_, slot, dispatcher_, api)).first->second;
}

void Channel::release(Env env, std::uint64_t handle) {
  const std::scoped_lock lock(mutex_);
  const shm::Slot slot = client::slot_of(*endpoint_, handle);
  if (Socket* socket = find(slot)) socket->release(env);
  sockets_.erase(slot);
}

void Channel::end(Env env) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [slot, socket] : sockets_) socket->orphan(env);
  sockets_.clear();
}

Socket* Channel::find(shm::Slot slot) {
  const auto found = sockets_.find(slot);
  return found == sockets_.end() ? nullptr : &*found->second;
}

Term Channel::poll(Env env, bool rung) {
  const std::scoped_lock lock(mutex_);
  if (rung) {
    // From OTP 28 on, busy schedulers poll none of their sockets between a select message and the next enif_select on
    // its descriptor, so that call must not wait until this process sleeps. An engine that has closed its doorbell has
    // gone, and the control socket says so.
    select_doorbell(env, ERL_NIF_SELECT_READ | (endpoint_->doorbell.drain() ? 0 : ERL_NIF_SELECT_CANCEL));
    if (std::exchange(awake_, true)) return atoms.wait;
  }
  for (Budget budget(env); budget.left() > 0; budget.spend(Budget::kStep)) {
    const std::optional<shm::Slot> slot = endpoint_->ready_in.pop();
    if (!slot) return idle();
    if (Socket* socket = find(*slot)) serve(env, *socket, budget);
    spinner_.found_work();
    empty_polls_ = 0;
  }
  return atoms.more;
}

// On busy cores, polling for bulk data takes time from the threads that move it, and has it moved in smaller pieces.
// Small messages gain from polling even there.
void Channel::serve(Env env, Socket& socket, Budget& budget) {
  const bool displaced = spinner_.was_displaced();
  const std::size_t before = budget.left();
  if (socket.serve(env, false, budget) == atoms.more) socket.ask_for_service(env);
  if (displaced && before - budget.left() + socket.inbox.unread_bytes() >= kBulkBytes) spinner_.give_up();
}

Term Channel::idle() {
  if (!endpoint_->ready_in.writer_defers() && spinner_.should_poll_again()) {
    // The first empty polls only let the woken Erlang processes run. Later ones also yield the core, in case the worker
    // is waiting for it.
    if (++empty_polls_ > 2) std::this_thread::yield();
    return atoms.yield;
  }
  if (!endpoint_->ready_in.prepare_to_sleep()) return atoms.more;
  awake_ = false;
  return atoms.wait;
}

Term Channel::sweep() {
  const std::scoped_lock lock(mutex_);
  if (!unswept_) unswept_ = endpoint_->pool.holders();
  for (std::size_t count = 0; !unswept_->empty(); ++count, unswept_->pop_back()) {
    if (count == kSocketsPerSweepStep) return atoms.more;
    if (Socket* socket = find(unswept_->back())) socket->outbox.sweep();
  }
  if (endpoint_->pool.punch_some()) return atoms.more;
  unswept_.reset();
  return endpoint_->pool.end_sweep() ? atoms.wait : atoms.ok;
}

shm::Delivery Channel::exit() {
  using Stage = shm::Delivery::Stage;
  const std::scoped_lock lock(mutex_);
  shm::ExitState& state = endpoint_->own.exit();
  if (!std::exchange(exiting_, true)) {
    state.exiting = 1;
    endpoint_->doorbell.ring();
  }
  const shm::Delivery delivery = state.delivery;
  if (endpoint_->doorbell.is_closed() || delivery.stage >= Stage::delivered) return {Stage::delivered, 0};
  // A worker that does not answer is waited for as a stalled peer would be.
  if (delivery.stage == Stage::unknown) return {sockets_.empty() ? Stage::unacknowledged : Stage::unsent, 0};
  return delivery;
}

void Channel::end_for_halt() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [slot, socket] : sockets_) {
    socket->outbox.end_for_halt();
    if (socket->outbox.queued_bytes() > 0) unwritten_.push_back(socket);
  }
}

void Channel::write_for_halt() {
  const std::scoped_lock lock(mutex_);
  unwritten_.remove_if([](const Resource<Socket>& socket) { return !socket->outbox.write_for_halt(); });
}

}  // namespace ssl2::nif
