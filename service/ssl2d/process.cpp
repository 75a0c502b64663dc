#include "service/ssl2d/process.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "ipc/fd.h"
#include "service/io/interrupter.h"

namespace ssl2::ssl2d {
namespace {

void check(long result, const char* what) {
  if (result != 0) ipc::throw_errno(what);
}

void ignore(int signal) {
  if (std::signal(signal, SIG_IGN) == SIG_ERR) ipc::throw_errno("signal");
}

// A service manager or a terminal sends these to all of a service's processes, but they are meant for the supervisor.
void ignore_service_signals() {
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) ignore(signal);
}

void unblock_signals() {
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

void raise_descriptor_limit() {
  rlimit limit{};
  check(::getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

void keep_memory_private(bool shared) {
  const rlimit none{};
  check(::setrlimit(RLIMIT_CORE, &none), "cannot turn core dumps off");
  if (shared) check(::prctl(PR_SET_DUMPABLE, 0), "cannot turn core dumps off");
}

void become(const config::User& user) {
  if (user.uid == ::geteuid()) return;
  check(::setgroups(0, nullptr), "cannot drop groups for worker_user");
  check(::setresgid(user.gid, user.gid, user.gid), "cannot change group for worker_user");
  check(::setresuid(user.uid, user.uid, user.uid), "cannot change to worker_user");
}

// The supervisor binds the ports, so a worker needs none of its capabilities.
void drop_capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  check(::syscall(SYS_capset, &header, none.data()), "cannot drop capabilities");
}

}  // namespace

void prepare_supervisor(bool shared) {
  ignore(SIGPIPE);
  if (!shared) ignore_service_signals();
  io::interrupter::start(io::interrupter::Calls::resume);
  raise_descriptor_limit();
  keep_memory_private(shared);
}

void prepare_worker(bool shared, const std::optional<config::User>& user) {
  check(::prctl(PR_SET_NAME, "ssl2d-worker"), "cannot name the process");
  // Where the kernel shares processors by session, all workers together would otherwise weigh as much as one VM, whose
  // idle schedulers spin.
  ::setsid();
  ignore_service_signals();
  unblock_signals();
  io::interrupter::start(io::interrupter::Calls::fail_with_eintr);
  if (user) become(*user);
  if (shared) drop_capabilities();
  check(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "cannot give up new privileges");
  // The next two settings come after the change of user, which resets them.
  keep_memory_private(shared);
  check(::prctl(PR_SET_PDEATHSIG, SIGKILL), "cannot follow the supervisor");
}

}  // namespace ssl2::ssl2d
