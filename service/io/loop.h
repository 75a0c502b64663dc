// The event loop. Boost.Asio runs its timers and signals, behind these classes so that its headers are compiled once.
// A callback never runs after its object is destroyed, and may itself destroy that object.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

namespace ssl2::io {

using Callback = std::function<void()>;

class Poller;

class Loop {
 public:
  Loop();
  ~Loop();

  void run();       // Until stop().
  bool poll();      // Runs what is ready. Returns false if nothing was.
  void wait_one();  // Sleeps until something is ready, and runs it.
  void stop();
  [[nodiscard]] bool stopped() const;

  // Runs `callback` from the loop, after the current one has returned.
  void post(Callback callback);
  // Runs `callback` each time the signal arrives.
  void on_signal(int signal, Callback callback);

 private:
  friend class Watch;
  friend class Timer;
  struct State;
  std::unique_ptr<State> state_;
};

// Waits on a descriptor that it does not own, and which must outlive it. Each await gives at most one callback.
class Watch {
 public:
  Watch(Loop& loop, int fd, Callback on_readable, Callback on_writable = {});
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  void await_readable();
  void await_writable();
  // As await_readable(), but usually without a system call. A read of the stream socket must just have come up short.
  void await_more_input();

 private:
  friend class Poller;

  Poller& poller_;
  Callback on_readable_;
  Callback on_writable_;
  int fd_;
  bool awaits_readable_ = false;
  bool awaits_writable_ = false;
  bool short_read_empties_ = true;
};

class Timer {
 public:
  explicit Timer(Loop& loop);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

  // Replaces any earlier callback.
  void start(std::chrono::milliseconds delay, Callback callback);
  void cancel();
  [[nodiscard]] bool running() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace ssl2::io
