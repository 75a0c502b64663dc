#include "service/supervisor/control_socket.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <stdexcept>
#include <system_error>

#include "ipc/link.h"
#include "ipc/unix_address.h"
#include "service/config/config.h"
#include "service/log.h"
#include "service/supervisor/random.h"

namespace ssl2::supervisor {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kOwnerOnly = 0600;
constexpr mode_t kEveryone = 0666;

[[noreturn]] void throw_unusable(const std::string& path) { ipc::throw_errno(("cannot listen on " + path).c_str()); }

[[noreturn]] void throw_in_use(const std::string& path) {
  throw std::runtime_error("another engine is already running on " + path);
}

// Without the lock, two engines that start together could both find the file stale, and one would unlink the other's.
ipc::Fd lock_path(const std::string& path) {
  std::error_code shown_by_open;
  fs::create_directories(fs::path(path).parent_path(), shown_by_open);
  ipc::Fd lock(::open((path + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, kOwnerOnly));
  if (!lock) throw_unusable(path);
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) throw_in_use(path);
  return lock;
}

bool is_answered(const std::string& path) {
  try {
    ipc::Link::connect(path);
    return true;
  } catch (const std::system_error& error) {
    return error.code() != std::errc::connection_refused;
  }
}

void remove_if_stale(const std::string& path) {
  const fs::file_status status = fs::symlink_status(path);
  if (!fs::exists(status)) return;
  if (!fs::is_socket(status)) throw std::runtime_error("cannot listen on " + path + ": it exists and is not a socket");
  if (is_answered(path)) throw_in_use(path);
  fs::remove(path);
}

ipc::Fd bind_to(const std::string& path) {
  const ipc::UnixAddress address(path);
  ipc::Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket || ::fchmod(socket.get(), kOwnerOnly) != 0 || ::bind(socket.get(), address.get(), address.size()) != 0) {
    throw_unusable(path);
  }
  return socket;
}

}  // namespace

// The file has its mode before the first caller can connect, so that a chmod by that caller is not undone.
ControlSocket::ControlSocket(std::string path, bool open) : path_(std::move(path)) {
  const ipc::Fd lock = has_file() ? lock_path(path_) : ipc::Fd();
  if (has_file()) remove_if_stale(path_);
  socket_ = bind_to(path_);
  open_to_others(open);
  if (::listen(socket_.get(), SOMAXCONN) != 0) throw_unusable(path_);
}

ControlSocket::~ControlSocket() {
  if (has_file()) ::unlink(path_.c_str());
}

std::string ControlSocket::private_path() {
  return config::kEmbeddedSocketPrefix + std::to_string(::getpid()) + "-" + std::to_string(random_number());
}

void ControlSocket::open_to_others(bool open) const {
  if (has_file() && ::chmod(path_.c_str(), open ? kEveryone : kOwnerOnly) != 0) {
    log::warning("cannot set the mode of " + path_ + ": " + std::generic_category().message(errno));
  }
}

}  // namespace ssl2::supervisor
