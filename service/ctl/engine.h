#pragma once

#include <sys/types.h>

#include <string>

#include "ipc/link.h"
#include "schemas/admin.pb.h"

namespace ssl2::ctl {

// A blocking connection to a supervisor. Every call throws std::runtime_error, with a sentence for the operator.
class Engine {
 public:
  explicit Engine(const std::string& path);
  // The one that the VM with this pid has started.
  static Engine embedded_in(pid_t vm);

  proto::AdminReply ask(proto::AdminRequest::Verb verb, const proto::ConnectionCursor& from = {});
  // For a reply that comes in parts.
  std::string ask_long(proto::AdminRequest::Verb verb);

 private:
  Engine(std::string path, ipc::Fd socket) : path_(std::move(path)), link_(std::move(socket)) {}

  proto::AdminReply next_reply(int timeout_ms);
  ipc::Frame receive(int timeout_ms);

  std::string path_;
  ipc::Link link_;
};

}  // namespace ssl2::ctl
