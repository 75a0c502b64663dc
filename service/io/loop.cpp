#include "service/io/loop.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include <list>

#include "service/io/interrupter.h"
#include "service/io/poller.h"

namespace ssl2::io {

namespace asio = boost::asio;
using Executor = asio::io_context::executor_type;
using Descriptor = asio::posix::basic_stream_descriptor<Executor>;
using ErrorCode = boost::system::error_code;

namespace {

using Clock = std::chrono::steady_clock;

// How late a busy loop may notice a timer or a signal. Looking costs a system call.
constexpr std::chrono::microseconds kTimerSlack{500};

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

  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { watches_ready.release(); }

  // Asio's own poll() goes on while callbacks keep coming, so one busy peer could keep it from returning.
  bool poll_asio() {
    has_posts = false;
    if (context.poll_one() == 0) return false;
    reached_marker = false;
    asio::post(context, [this] { reached_marker = true; });
    while (!reached_marker && context.poll_one() > 0) {
    }
    return true;
  }

  void await_watches() {
    if (std::exchange(awaits_watches, true)) return;
    watches_ready.async_wait(Descriptor::wait_read, [this](const ErrorCode&) {
      awaits_watches = false;
      poller.dispatch();
    });
  }

  Poller poller;
  asio::io_context context{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  asio::executor_work_guard<Executor> keep_running{context.get_executor()};
  std::list<Signal> signals;
  Descriptor watches_ready{context.get_executor(), poller.fd()};
  Clock::time_point asio_due;
  bool has_posts = false;
  bool awaits_watches = false;
  bool reached_marker = false;
};

Loop::Loop() : state_(std::make_unique<State>()) {}
Loop::~Loop() = default;

void Loop::run() {
  while (!stopped()) wait_one();
}

bool Loop::poll() {
  State& state = *state_;
  const bool ran = state.poller.dispatch() || state.has_posts;
  if (const Clock::time_point now = Clock::now(); state.has_posts || now >= state.asio_due) {
    state.asio_due = now + kTimerSlack;
    return state.poll_asio() || ran;
  }
  return ran;
}

void Loop::wait_one() {
  state_->await_watches();
  interrupter::loop_sleeps();
  state_->context.run_one();
  interrupter::loop_wakes();
}

void Loop::stop() { state_->context.stop(); }
bool Loop::stopped() const { return state_->context.stopped(); }
void Loop::post(Callback callback) {
  state_->has_posts = true;
  asio::post(state_->context, [callback = std::move(callback)] { call(callback); });
}

void Loop::on_signal(int signal, Callback callback) {
  state_->signals.emplace_back(state_->context, signal, std::move(callback)).await();
}

Watch::Watch(Loop& loop, int fd, Callback on_readable, Callback on_writable)
    : poller_(loop.state_->poller),
      on_readable_(std::move(on_readable)),
      on_writable_(std::move(on_writable)),
      fd_(fd) {
  poller_.add(*this);
}

Watch::~Watch() { poller_.remove(*this); }

void Watch::await_readable() {
  if (!std::exchange(awaits_readable_, true)) poller_.rearm(*this);
}

void Watch::await_writable() {
  if (!std::exchange(awaits_writable_, true)) poller_.rearm(*this);
}

void Watch::await_more_input() {
  if (!std::exchange(awaits_readable_, true) && !short_read_empties_) poller_.rearm(*this);
}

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
