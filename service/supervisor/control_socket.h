#pragma once

#include <string>

#include "ipc/fd.h"

namespace ssl2::supervisor {

// The Unix socket on which VMs and ssl2ctl find the engine. Its file is removed with it.
class ControlSocket {
 public:
  // Replaces a stale socket file. Throws std::runtime_error if an engine is alive there, or the path cannot be used.
  // `open` is as for open_to_others().
  ControlSocket(std::string path, bool open);
  // Takes one that is listening there already.
  ControlSocket(std::string path, ipc::Fd socket) : path_(std::move(path)), socket_(std::move(socket)) {}
  ControlSocket(const ControlSocket&) = delete;
  ControlSocket& operator=(const ControlSocket&) = delete;
  ~ControlSocket();

  // A new name in the abstract namespace, which needs no folder and leaves no file behind.
  static std::string private_path();

  [[nodiscard]] int fd() const { return socket_.get(); }
  [[nodiscard]] const std::string& path() const { return path_; }

  // Whether the file's mode lets other users connect. Admission is decided afterwards, from their credentials.
  void open_to_others(bool open) const;

 private:
  [[nodiscard]] bool has_file() const { return !path_.starts_with('@'); }

  std::string path_;
  ipc::Fd socket_;
};

}  // namespace ssl2::supervisor
