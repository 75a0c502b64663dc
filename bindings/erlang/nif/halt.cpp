#include "bindings/erlang/nif/halt.h"

#include <erl_driver.h>

#include <chrono>
#include <functional>
#include <set>
#include <sstream>

#include "bindings/erlang/nif/channel.h"

namespace ssl2::nif::halt {
namespace {

using Clock = std::chrono::steady_clock;
using Stage = shm::Delivery::Stage;

struct Registry {
  std::mutex mutex;
  std::set<Channel*> channels;
};

// The registry is never destroyed, because schedulers run on while the process exits.
Registry& registry() {
  static Registry& instance = *new Registry();
  return instance;
}

class Port {
 public:
  Port(ErlDrvPort port, const char* command) : port_(port) {
    std::string name;
    std::istringstream(command) >> name >> unsent_ms_ >> unacknowledged_ms_;
    char placeholder = 0;
    driver_enq(port_, &placeholder, 1);
  }

  void flush() {
    progressed_ = Clock::now();
    each_channel(&Channel::end_for_halt);
    step();
  }

  // The driver returns to the VM between steps, because other ports may have to be closed before our peers can go on.
  void step() {
    Stage stage = Stage::delivered;
    std::uint64_t progress = 0;
    each_channel([&](Channel& channel) {
      channel.write_for_halt();
      const shm::Delivery delivery = channel.exit();
      stage = std::min(stage, delivery.stage);
      progress += delivery.progress;
    });
    if (std::exchange(progress_, progress) != progress) progressed_ = Clock::now();
    const std::chrono::milliseconds limit(stage == Stage::unacknowledged ? unacknowledged_ms_ : unsent_ms_);
    if (stage == Stage::delivered || Clock::now() - progressed_ >= limit) {
      driver_deq(port_, 1);
    } else {
      driver_set_timer(port_, 1);
    }
  }

 private:
  template <typename Work>
  static void each_channel(const Work& work) {
    const std::scoped_lock lock(registry().mutex);
    std::erase_if(registry().channels, [&](Channel* channel) {
      try {
        std::invoke(work, *channel);
        return false;
      } catch (const std::exception&) {
        return true;  // Its engine has broken the shared memory, so there is nothing to wait for.
      }
    });
  }

  ErlDrvPort port_;
  std::uint32_t unsent_ms_ = 0;
  std::uint32_t unacknowledged_ms_ = 0;
  std::uint64_t progress_ = 0;
  Clock::time_point progressed_;
};

Port& port_of(ErlDrvData data) { return *reinterpret_cast<Port*>(data); }

struct Driver {
  Driver() {
    entry.driver_name = name.data();
    entry.start = [](ErlDrvPort port, char* command) { return reinterpret_cast<ErlDrvData>(new Port(port, command)); };
    entry.stop = [](ErlDrvData data) { delete &port_of(data); };
    entry.flush = [](ErlDrvData data) { port_of(data).flush(); };
    entry.timeout = [](ErlDrvData data) { port_of(data).step(); };
    entry.extended_marker = ERL_DRV_EXTENDED_MARKER;
    entry.major_version = ERL_DRV_EXTENDED_MAJOR_VERSION;
    entry.minor_version = ERL_DRV_EXTENDED_MINOR_VERSION;
    entry.driver_flags = ERL_DRV_FLAG_USE_PORT_LOCKING;
    // Safe because this library is never unloaded.
    add_driver_entry(&entry);
  }

  std::string name = name_in_this_library("ssl2_halt");
  ErlDrvEntry entry{};
};

}  // namespace

const std::string& driver() {
  static const Driver& instance = *new Driver();
  return instance.name;
}

void add(Channel& channel) {
  const std::scoped_lock lock(registry().mutex);
  registry().channels.insert(&channel);
}

void remove(Channel& channel) {
  const std::scoped_lock lock(registry().mutex);
  registry().channels.erase(&channel);
}

}  // namespace ssl2::nif::halt
