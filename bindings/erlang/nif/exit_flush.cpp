#include "bindings/erlang/nif/exit_flush.h"

#include <chrono>
#include <cstdlib>
#include <set>
#include <thread>
#include <utility>

#include "bindings/erlang/nif/channel.h"

namespace ssl2::nif::exit_flush {
namespace {

using namespace std::chrono_literals;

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

// erlang:halt/0 stops no application, so this is the only chance.
void flush_all() {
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

}  // namespace

void add(Channel& channel) {
  static const int registered = std::atexit(flush_all);
  static_cast<void>(registered);
  const std::scoped_lock lock(registry().mutex);
  registry().channels.insert(&channel);
}

void remove(Channel& channel) {
  const std::scoped_lock lock(registry().mutex);
  registry().channels.erase(&channel);
}

void set_wait_for_engine(bool wait) {
  const std::scoped_lock lock(registry().mutex);
  registry().wait_for_engine = wait;
}

}  // namespace ssl2::nif::exit_flush
