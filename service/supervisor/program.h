#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ipc/fd.h"

namespace ssl2::supervisor {

inline constexpr int kWorkerLinkFd = 3;

// An executable, held open: what it starts stays the same when the file on disk is replaced.
class Program {
 public:
  // Throws std::system_error.
  Program(const std::filesystem::path& path, std::vector<std::string> arguments);
  Program(ipc::Fd file, std::string path, std::vector<std::string> arguments);
  // The same file, with other arguments.
  [[nodiscard]] Program with(std::vector<std::string> arguments) const;

  [[nodiscard]] int fd() const { return file_->get(); }
  [[nodiscard]] const std::string& path() const { return path_; }

  // The path by which this process was started. Symbolic links are kept, so that switching one upgrades the engine.
  static std::filesystem::path own_path();

  // The child gets `link` as kWorkerLinkFd, standard error, and no other descriptor. Throws std::system_error.
  [[nodiscard]] pid_t start(const ipc::Fd& link) const;
  // Replaces this process, which keeps the standard descriptors and those given, and starts with all signals blocked.
  // Throws std::system_error if it cannot.
  [[noreturn]] void execute(std::span<const int> inherited) const;

 private:
  std::shared_ptr<const ipc::Fd> file_;
  std::string path_;
  std::vector<std::string> arguments_;
};

// "exited with status 1" or "was killed by signal 9".
std::string describe_exit(int wait_status);

}  // namespace ssl2::supervisor
