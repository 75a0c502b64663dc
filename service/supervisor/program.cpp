#include "service/supervisor/program.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <system_error>

#include "service/log.h"

namespace ssl2::supervisor {
namespace {

constexpr int kCannotExecute = 127;

// The child must not run the supervisor's handlers, which would write to the supervisor's loop.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

// Asio opens some descriptors without close-on-exec.
void close_on_exec_above(int last_inherited) {
  // musl has no function for this call.
  if (::syscall(SYS_close_range, last_inherited + 1, ~0U, CLOSE_RANGE_CLOEXEC) == 0) return;
  std::error_code no_proc;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", no_proc)) {
    const int fd = std::stoi(entry.path().filename());
    if (fd > last_inherited) ::fcntl(fd, F_SETFD, FD_CLOEXEC);
  }
}

// Returns only if it fails.
void execute_file(int file, const std::string& path, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), path);
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  ::fexecve(file, argv.data(), environ);
}

[[noreturn]] void become(int file, int link, const std::string& path, const std::vector<std::string>& arguments) {
  if (file == kWorkerLinkFd) file = ::dup(file);
  if (::dup2(link, kWorkerLinkFd) >= 0 && ::fcntl(kWorkerLinkFd, F_SETFD, 0) == 0) {
    close_on_exec_above(kWorkerLinkFd);
    execute_file(file, path, arguments);
  }
  log::error("cannot run " + path + ": " + std::generic_category().message(errno));
  ::_exit(kCannotExecute);
}

ipc::Fd open_program(const std::filesystem::path& path) {
  ipc::Fd file(::open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!file) ipc::throw_errno(("cannot open " + path.string()).c_str());
  return file;
}

}  // namespace

Program::Program(const std::filesystem::path& path, std::vector<std::string> arguments)
    : Program(open_program(path), path, std::move(arguments)) {}

Program::Program(ipc::Fd file, std::string path, std::vector<std::string> arguments)
    : file_(std::make_shared<ipc::Fd>(std::move(file))), path_(std::move(path)), arguments_(std::move(arguments)) {}

Program Program::with(std::vector<std::string> arguments) const {
  Program other = *this;
  other.arguments_ = std::move(arguments);
  return other;
}

std::filesystem::path Program::own_path() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes this pointer as a number.
  return std::filesystem::absolute(reinterpret_cast<const char*>(::getauxval(AT_EXECFN)));
}

pid_t Program::start(const ipc::Fd& link) const {
  const BlockedSignals blocked;
  const pid_t pid = ::fork();
  if (pid < 0) ipc::throw_errno("fork");
  if (pid == 0) become(fd(), link.get(), path_, arguments_);
  return pid;
}

// The inherited descriptors need not become close-on-exec again, since start() closes all that a child must not get.
void Program::execute(std::span<const int> inherited) const {
  const BlockedSignals blocked;
  close_on_exec_above(STDERR_FILENO);
  for (const int each : inherited) ::fcntl(each, F_SETFD, 0);
  execute_file(fd(), path_, arguments_);
  ipc::throw_errno(("cannot run " + path_).c_str());
}

std::string describe_exit(int wait_status) {
  if (WIFSIGNALED(wait_status)) return "was killed by signal " + std::to_string(WTERMSIG(wait_status));
  return "exited with status " + std::to_string(WEXITSTATUS(wait_status));
}

}  // namespace ssl2::supervisor
