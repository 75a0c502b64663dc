#include "service/io/interrupter.h"

#include <csignal>
#include <ctime>
#include <optional>

#include "ipc/fd.h"

namespace ssl2::io::interrupter {
namespace {

std::optional<timer_t> timer;
volatile std::sig_atomic_t awake = 0;
volatile std::sig_atomic_t ticking = 0;

void tick_every(std::chrono::nanoseconds period) {
  const timespec time{0, period.count()};
  const itimerspec setting{time, time};
  ticking = period.count() > 0 ? 1 : 0;
  ::timer_settime(*timer, 0, &setting, nullptr);
}

// Stopping the timer here, and not before each sleep, spares a busy loop two system calls a round.
void on_tick(int /*signal*/) {
  if (awake == 0) tick_every({});
}

}  // namespace

void start(Calls calls) {
  struct sigaction action {};
  action.sa_handler = on_tick;
  action.sa_flags = calls == Calls::resume ? SA_RESTART : 0;
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGALRM;
  timer_t made{};
  if (::timer_create(CLOCK_MONOTONIC, &event, &made) != 0) ipc::throw_errno("timer_create");
  timer = made;
  if (::sigaction(SIGALRM, &action, nullptr) != 0) ipc::throw_errno("sigaction");
}

void loop_wakes() {
  awake = 1;
  if (ticking == 0 && timer) tick_every(kLongestWait);
}

void loop_sleeps() { awake = 0; }

}  // namespace ssl2::io::interrupter
