#pragma once

#include <string>

#include "ipc/link.h"
#include "schemas/admin.pb.h"

namespace ssl2::ctl {

// A blocking connection to a supervisor. Every call throws std::runtime_error, with a sentence for the operator.
class Engine {
 public:
  explicit Engine(const std::string& path);

  proto::AdminReply ask(proto::AdminRequest::Verb verb, const proto::ConnectionCursor& from = {});

 private:
  ipc::Frame receive(int patience_ms);

  std::string path_;
  ipc::Link link_;
};

}  // namespace ssl2::ctl
