#include "service/config/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <stdexcept>

#include "ipc/fd.h"

namespace ssl2::config {
namespace {

// A path that names the wrong file must not fill the supervisor's memory.
constexpr off_t kMaxFileBytes = 1U << 20U;

}  // namespace

std::string read_file(const std::filesystem::path& path) {
  const std::string what = "cannot read " + path.string();
  const ipc::Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) ipc::throw_errno(what.c_str());
  if (!S_ISREG(status.st_mode)) throw std::runtime_error(what + ": it is not a regular file");
  if (status.st_size > kMaxFileBytes) throw std::runtime_error(what + ": it is larger than 1 MiB");
  std::string text(static_cast<std::size_t>(status.st_size), '\0');
  const ssize_t size = ::read(file.get(), text.data(), text.size());
  if (size < 0) ipc::throw_errno(what.c_str());
  if (size != status.st_size) throw std::runtime_error(what + ": it changed while it was being read");
  return text;
}

}  // namespace ssl2::config
