#include "service/io/loop.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include <list>

#include "service/io/interrupter.h"

namespace ssl2::io {

namespace asio = boost::asio;
using Executor = asio::io_context::executor_type;
using Descriptor = asio::posix::basic_stream_descriptor<Executor>;
using ErrorCode = boost::system::error_code;

namespace {

void call(const Callback& callback) {
  interrupter::loop_wakes();
  callback();
}

}  // namespace

struct Loop::State {
  struct Signal {
    Signal(asio::io_context& owner, int number, Callback on_arrival)
        : set(owner, number), callback(std::move(on_arrival)) {}

    asio::signal_set set;
    Callback callback;

    void await() {
      set.async_wait([this](const ErrorCode& error, int) {
        if (error) return;
        await();
        call(callback);
      });
    }
  };

  asio::io_context context{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  asio::executor_work_guard<Executor> keep_running{context.get_executor()};
  std::list<Signal> signals;
  bool reached_marker = false;
};

Loop::Loop() : state_(std::make_unique<State>()) {}
Loop::~Loop() = default;

void Loop::run() {
  while (!stopped()) wait_one();
}

// Asio's own poll() goes on while callbacks keep coming, so one busy peer could keep it from returning.
bool Loop::poll() {
  if (state_->context.poll_one() == 0) return false;
  state_->reached_marker = false;
  post([state = state_.get()] { state->reached_marker = true; });
  while (!state_->reached_marker && state_->context.poll_one() > 0) {
  }
  return true;
}

void Loop::wait_one() {
  interrupter::loop_sleeps();
  state_->context.run_one();
  interrupter::loop_wakes();
}

void Loop::stop() { state_->context.stop(); }
bool Loop::stopped() const { return state_->context.stopped(); }
void Loop::post(Callback callback) {
  asio::post(state_->context, [callback = std::move(callback)] { call(callback); });
}

void Loop::on_signal(int signal, Callback callback) {
  state_->signals.emplace_back(state_->context, signal, std::move(callback)).await();
}

struct Watch::State {
  struct Direction {
    Callback callback;
    bool awaited = false;
  };

  State(const Executor& executor, int fd) : descriptor(executor, fd) {}

  static void await(const std::shared_ptr<State>& self, Direction& direction, Descriptor::wait_type type) {
    if (std::exchange(direction.awaited, true)) return;
    self->descriptor.async_wait(type, [self, &direction](const ErrorCode&) {
      direction.awaited = false;
      if (self->descriptor.is_open()) call(direction.callback);
    });
  }

  Descriptor descriptor;
  Direction read;
  Direction write;
};

Watch::Watch(Loop& loop, int fd, Callback on_readable, Callback on_writable)
    : state_(std::make_shared<State>(loop.state_->context.get_executor(), fd)) {
  state_->read.callback = std::move(on_readable);
  state_->write.callback = std::move(on_writable);
}

Watch::~Watch() { state_->descriptor.release(); }

void Watch::await_readable() { State::await(state_, state_->read, Descriptor::wait_read); }
void Watch::await_writable() { State::await(state_, state_->write, Descriptor::wait_write); }

struct Timer::State {
  explicit State(asio::io_context& context) : timer(context) {}

  asio::steady_timer timer;
  Callback callback;
  std::uint64_t round = 0;  // Asio cannot cancel a wait that has already expired.
};

Timer::Timer(Loop& loop) : state_(std::make_shared<State>(loop.state_->context)) {}
Timer::~Timer() { cancel(); }

void Timer::start(std::chrono::milliseconds delay, Callback callback) {
  state_->callback = std::move(callback);
  state_->timer.expires_after(delay);
  state_->timer.async_wait([state = state_, round = ++state_->round](const ErrorCode&) {
    if (state->round == round) call(std::exchange(state->callback, nullptr));
  });
}

void Timer::cancel() {
  ++state_->round;
  state_->callback = nullptr;
  state_->timer.cancel();
}

bool Timer::running() const { return state_->callback != nullptr; }

}  // namespace ssl2::io
