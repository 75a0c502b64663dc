#include "service/worker/return_queue.h"

#include <fcntl.h>

#include <array>
#include <cerrno>

#include "ipc/descriptor_passing.h"

namespace ssl2::worker {
namespace {

// How long to wait before retrying after the kernel was short of resources, since no event says when that is over.
constexpr std::chrono::milliseconds kShortageDelay{100};

// The first writer to find the reading end closed gets ECONNREFUSED, and later ones get ENOTCONN.
bool means_listener_is_gone(int number) { return number == ECONNREFUSED || number == ENOTCONN; }

}  // namespace

ReturnQueue::ReturnQueue(io::Loop& loop, Overflowing& overflowing, ipc::Fd writing_end)
    : overflowing_(overflowing),
      writing_end_(std::move(writing_end)),
      room_(loop, writing_end_.get(), {}, [this] { pass_on(); }),
      retry_(loop) {}

bool ReturnQueue::put(int socket) {
  ipc::Fd copy(::fcntl(socket, F_DUPFD_CLOEXEC, 0));
  if (!copy) return false;
  waiting_.push_back(std::move(copy));
  if (overflowing_.insert(shared_from_this()).second) pass_on();
  return true;
}

void ReturnQueue::pass_on() {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    if (ipc::send_with_descriptors(writing_end_.get(), std::array{'c'}, {&waiting_.front(), 1}) >= 0) continue;
    if (errno == EAGAIN) return room_.await_writable();
    if (!means_listener_is_gone(errno)) return retry_.start(kShortageDelay, [this] { pass_on(); });
  }
  overflowing_.erase(shared_from_this());
}

}  // namespace ssl2::worker
