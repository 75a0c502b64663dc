#include "service/io/poller.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "service/io/interrupter.h"

namespace ssl2::io {
namespace {

constexpr std::uint32_t kBroken = EPOLLERR | EPOLLHUP;
// A read stops short before the stream's end, an error or urgent data, and no further edge announces those.
constexpr std::uint32_t kStopsReads = kBroken | EPOLLRDHUP | EPOLLPRI;

// The callback is a copy, since it may destroy its watch.
bool answer(bool& awaited, const Callback& callback) {
  if (!std::exchange(awaited, false)) return false;
  interrupter::loop_wakes();
  Callback{callback}();
  return true;
}

}  // namespace

Poller::Poller() : epoll_(::epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) ipc::throw_errno("epoll_create1");
}

bool Poller::dispatch() {
  const int count = ::epoll_wait(fd(), events_.data(), static_cast<int>(events_.size()), 0);
  batch_ = std::span(events_).first(std::max(count, 0));
  // Every watch learns of such an event before any callback runs, since a callback may read another watch's socket and
  // then wait for more input.
  for (const epoll_event& event : batch_) {
    if ((event.events & kStopsReads) != 0) static_cast<Watch*>(event.data.ptr)->short_read_empties_ = false;
  }
  bool ran = false;
  for (const epoll_event& event : batch_) {
    const auto watch_for = [&event](std::uint32_t kinds) {
      return (event.events & kinds) != 0 ? static_cast<Watch*>(event.data.ptr) : nullptr;
    };
    if (Watch* watch = watch_for(EPOLLIN | kBroken)) ran |= answer(watch->awaits_readable_, watch->on_readable_);
    if (Watch* watch = watch_for(EPOLLOUT | kBroken)) ran |= answer(watch->awaits_writable_, watch->on_writable_);
  }
  batch_ = {};
  return ran;
}

void Poller::add(Watch& watch) {
  if (control(EPOLL_CTL_ADD, watch) != 0) ipc::throw_errno("watching a descriptor");
}

void Poller::rearm(Watch& watch) { control(EPOLL_CTL_MOD, watch); }

void Poller::remove(Watch& watch) {
  control(EPOLL_CTL_DEL, watch);
  for (epoll_event& event : batch_) {
    if (event.data.ptr == &watch) event.data.ptr = nullptr;
  }
}

// A Unix socket has an edge for writing whenever its peer reads, so that is asked for only when it is needed.
int Poller::control(int operation, Watch& watch) {
  const std::uint32_t writing = watch.awaits_writable_ ? std::uint32_t{EPOLLOUT} : 0;
  epoll_event event{.events = EPOLLET | EPOLLIN | kStopsReads | writing, .data = {.ptr = &watch}};
  return ::epoll_ctl(fd(), operation, watch.fd_, &event);
}

}  // namespace ssl2::io
