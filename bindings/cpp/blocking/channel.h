#pragma once

#include <atomic>
#include <list>
#include <thread>

#include "bindings/cpp/blocking/control_link.h"
#include "bindings/cpp/blocking/halves.h"

namespace ssl2::blocking {

struct Stream {
  Stream(const std::shared_ptr<shm::Endpoint>& endpoint, shm::Slot slot, std::uint64_t its_handle)
      : handle(its_handle), sender(endpoint, slot), receiver(endpoint, slot) {}

  const std::uint64_t handle;
  Sender sender;
  Receiver receiver;
};

// The connection to one worker, and the thread that wakes the callers who wait on it.
class Channel {
 public:
  // `on_ready` runs on the channel's thread.
  Channel(ipc::Fd socket, std::function<void()> on_ready);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() { stop(); }

  // Ends the channel, and waits for its thread. The owner calls it before letting go, since a reply's handler may
  // hold a reference too, and the thread must not be the one that drops the last.
  void stop();
  // Ends the channel soon, because the worker has broken the rules.
  void fail(const std::string& reason);

  [[nodiscard]] bool takes_work() const { return phase_ == Phase::ready; }
  [[nodiscard]] bool ended() const { return phase_ == Phase::ended; }

  void post(proto::Request request, ReplyHandler on_reply = {}) {
    control_.post(std::move(request), std::move(on_reply));
  }
  // For a request that uses an encoded TlsConfig, which the worker compiles once.
  void post(proto::Request request, const std::string& config, ReplyHandler on_reply);

  // Call it after writing to a ring, which may have leased storage that must be swept.
  void notice_leases();

  // For a handle that a reply has opened. Null if the channel has ended since.
  std::shared_ptr<Stream> stream(std::uint64_t handle);
  void close(const std::shared_ptr<Stream>& stream, proto::Close::Manner manner, ReplyHandler on_reply = {});

 private:
  enum class Phase : std::uint8_t { starting, ready, draining, ended };
  struct Config {
    std::string encoded;
    std::uint64_t id;
  };

  void run();
  bool turn();
  void observe(const proto::Event& event, std::vector<ipc::Fd>& fds);
  void map(const proto::ChannelReady& ready, std::vector<ipc::Fd>& fds);
  void add_stream(std::uint64_t handle);
  void wake_callers();
  void sweep();
  void finish();
  void drop_config(std::uint64_t id);  // Under `configs_mutex_`.
  std::shared_ptr<Stream> stream_in(shm::Slot slot);

  ControlLink control_;
  std::function<void()> on_ready_;
  std::atomic<Phase> phase_ = Phase::starting;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> sweeps_wanted_ = false;
  std::shared_ptr<shm::Endpoint> endpoint_;  // Set once, before there is any stream.
  std::optional<Deadline> next_sweep_;       // Only `thread_` uses it.

  std::mutex mutex_;
  std::unordered_map<shm::Slot, std::shared_ptr<Stream>> streams_;
  std::string failure_;

  std::mutex configs_mutex_;
  std::list<Config> configs_;  // The most recently used first.
  std::uint64_t last_config_id_ = 0;

  std::thread thread_;
};

}  // namespace ssl2::blocking
