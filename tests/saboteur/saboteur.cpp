// Preloaded into an engine, it makes one of its processes signal itself at a chosen step of a handover. A step is the
// moment before or after a packet on a SOCK_SEQPACKET socket, which the engine uses for nothing else.
//
// The file that SSL2_TEST_SABOTAGE names holds "ROLE PID STEP SIGNAL", and is removed when that is done. The role `old`
// is the process PID, `new` is any other worker, and `trial` is a process that is neither a worker nor PID.
// A process name serves as a role too.
//
// While that file holds "unwatched", a supervisor that starts cannot watch sockets, as when a user's watches run out.
// While it holds "listening", a process stops as soon as it has begun to listen on a socket.

#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <string>

namespace {

// 0 if it is no socket.
int socket_type(int fd) {
  int type = 0;
  socklen_t size = sizeof type;
  ::getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size);
  return type;
}

const char* plan_path() {
  const char* path = std::getenv("SSL2_TEST_SABOTAGE");  // NOLINT(concurrency-mt-unsafe): there is one thread
  return path == nullptr ? "" : path;
}

// From 1, for each handover.
int count_step(int socket) {
  static ino_t last = 0;
  static int steps = 0;
  struct stat status {};
  ::fstat(socket, &status);
  if (status.st_ino != last) steps = 0;
  last = status.st_ino;
  return ++steps;
}

std::string own_name() {
  std::array<char, 16> name{};
  ::prctl(PR_GET_NAME, name.data());
  return name.data();
}

std::string own_role(pid_t named) {
  if (::getpid() == named) return "old";
  return own_name().starts_with("ssl2d-") ? "new" : "trial";
}

void take_step(int socket) {
  const int step = count_step(socket);
  std::string role;
  pid_t pid = 0;
  int planned_step = 0;
  int signal = 0;
  if (!(std::ifstream(plan_path()) >> role >> pid >> planned_step >> signal)) return;
  if (role != own_role(pid) && role != own_name()) return;
  if (step == planned_step && ::unlink(plan_path()) == 0) ::kill(::getpid(), signal);
}

bool is_planned(const std::string& word) {
  std::string plan;
  return std::ifstream(plan_path()) >> plan && plan == word;
}

ssize_t pass_on(long call, int socket, const msghdr* message, int flags) {
  if (socket_type(socket) != SOCK_SEQPACKET) return ::syscall(call, socket, message, flags);
  take_step(socket);
  const ssize_t result = ::syscall(call, socket, message, flags);
  const int error = errno;
  take_step(socket);
  errno = error;
  return result;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved
extern "C" [[gnu::visibility("default")]] ssize_t sendmsg(int socket, const msghdr* message, int flags) {
  return pass_on(SYS_sendmsg, socket, message, flags);
}

extern "C" [[gnu::visibility("default")]] ssize_t recvmsg(int socket, msghdr* message, int flags) {
  return pass_on(SYS_recvmsg, socket, message, flags);
}

extern "C" [[gnu::visibility("default")]] int listen(int socket, int backlog) noexcept {
  if (::syscall(SYS_listen, socket, backlog) != 0) return -1;
  return is_planned("listening") ? ::kill(::getpid(), SIGSTOP) : 0;
}

extern "C" [[gnu::visibility("default")]] int epoll_ctl(int set, int operation, int fd, epoll_event* event) noexcept {
  static const bool unwatched = is_planned("unwatched") && own_role(0) != "new";
  if (!unwatched || socket_type(fd) == 0) return static_cast<int>(::syscall(SYS_epoll_ctl, set, operation, fd, event));
  errno = ENOSPC;
  return -1;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
