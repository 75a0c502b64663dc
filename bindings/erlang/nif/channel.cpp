#include "bindings/erlang/nif/channel.h"

#include <chrono>
#include <cstdlib>
#include <set>
#include <thread>
#include <utility>

namespace ssl2::nif {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kSocketsPerSweepStep = 1024;
// Without these, a peer that reads nothing, or very little, could keep a halting VM from ending.
constexpr auto kExitPatience = 5s;
constexpr auto kExitLimit = 60s;

struct Registry {
  std::mutex mutex;
  std::set<Channel*> channels;
  bool wait_for_engine = false;
};

// Never destroyed: schedulers run on while the process exits.
Registry& registry() {
  static Registry& instance = *new Registry();
  return instance;
}

}  // namespace

Channel::Channel(std::shared_ptr<shm::Endpoint> endpoint, const ErlNifPid& dispatcher,
                 std::chrono::microseconds spin_limit)
    : endpoint_(std::move(endpoint)), dispatcher_(dispatcher) {
  spinner_.set_limit(spin_limit);
}

Channel::~Channel() {
  const std::scoped_lock lock(registry().mutex);
  registry().channels.erase(this);
}

void Channel::start(Env env) {
  static const int registered = std::atexit(flush_all_at_exit);
  static_cast<void>(registered);
  enif_monitor_process(env, this, &dispatcher_, nullptr);
  const std::scoped_lock lock(registry().mutex);
  registry().channels.insert(this);
}

// A dispatcher that ends in order has released its sockets by now.
void Channel::down(Env env, const ErlNifPid& /*pid*/) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [slot, socket] : sockets_) socket->orphan(env, true);
  sockets_.clear();
  if (selected_) enif_select(env, endpoint_->doorbell.fd(), ERL_NIF_SELECT_STOP, this, nullptr, atoms.undefined);
}

Resource<Socket> Channel::open(std::uint64_t handle, const Face& face) {
  const std::scoped_lock lock(mutex_);
  const shm::Slot slot = client::slot_of(*endpoint_, handle);
  if (sockets_.contains(slot)) throw shm::Violation("the engine has handed out a slot that is in use");
  return sockets_.emplace(slot, Resource<Socket>::make(endpoint_, slot, dispatcher_, face)).first->second;
}

void Channel::release(Env env, std::uint64_t handle) {
  const std::scoped_lock lock(mutex_);
  const shm::Slot slot = client::slot_of(*endpoint_, handle);
  if (Socket* socket = find(slot)) socket->orphan(env, false);
  sockets_.erase(slot);
}

Socket* Channel::find(shm::Slot slot) {
  const auto found = sockets_.find(slot);
  return found == sockets_.end() ? nullptr : &*found->second;
}

Term Channel::poll(Env env, bool rung) {
  const std::scoped_lock lock(mutex_);
  // An engine that has closed its doorbell has gone, and the control socket says so.
  if (rung && !endpoint_->doorbell.silence()) return atoms.wait;
  for (Budget budget(env); budget.left() > 0; budget.spend(Budget::kStep)) {
    const std::optional<shm::Slot> slot = endpoint_->ready_in.pop();
    if (!slot) return idle(env);
    spinner_.found_work();
    empty_polls_ = 0;
    Socket* socket = find(*slot);
    if (socket != nullptr && socket->serve(env, false, budget) == atoms.more) socket->ask_for_service(env);
  }
  return atoms.more;
}

Term Channel::idle(Env env) {
  if (spinner_.should_poll_again()) {
    // First the processes that were woken get their turn. Then the worker may be waiting for this very core.
    if (++empty_polls_ > 2) std::this_thread::yield();
    return atoms.yield;
  }
  if (!endpoint_->ready_in.prepare_to_sleep()) return atoms.more;
  selected_ = true;
  enif_select(env, endpoint_->doorbell.fd(), ERL_NIF_SELECT_READ, this, nullptr, atoms.undefined);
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

void Channel::set_exit_policy(bool wait_for_engine) {
  const std::scoped_lock lock(registry().mutex);
  registry().wait_for_engine = wait_for_engine;
}

// erlang:halt/0 stops no application, so this is the only chance.
void Channel::flush_all_at_exit() {
  using Clock = std::chrono::steady_clock;
  const auto started = Clock::now();
  auto progressed = started;
  const std::scoped_lock lock(registry().mutex);
  for (std::size_t before = 0; Clock::now() < std::min(progressed + kExitPatience, started + kExitLimit);) {
    std::size_t left = 0;
    for (Channel* channel : registry().channels) left += channel->flush_some(registry().wait_for_engine);
    if (left == 0) return;
    if (std::exchange(before, left) != left) {
      progressed = Clock::now();
    } else {
      std::this_thread::sleep_for(100us);
    }
  }
}

// Returns a measure of what is left, which is 0 if nothing is.
std::size_t Channel::flush_some(bool wait_for_engine) try {
  const std::scoped_lock lock(mutex_);
  std::size_t left = 0;
  for (const auto& [slot, socket] : sockets_) {
    Budget budget(nullptr);
    socket->outbox.pump(nullptr, budget);
    left += socket->outbox.queued_bytes() + (wait_for_engine && !socket->outbox.consumed_by_engine() ? 1 : 0);
  }
  return left;
} catch (const std::exception&) {
  return 0;
}

}  // namespace ssl2::nif
