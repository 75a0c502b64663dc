#pragma once

#include <set>

#include "ipc/link.h"
#include "schemas/control.pb.h"
#include "tests/fuzz/fuzz.h"

namespace ssl2::fuzz {

// A client's end of a control socket. It requires that every event parses, and that no request is answered twice.
// Whatever the input says, its requests name no address but this process's own on loopback.
class Caller {
 public:
  struct Received {
    proto::Event event;
    std::vector<ipc::Fd> fds;
  };

  explicit Caller(ipc::Fd socket) : link_(std::move(socket)) {}

  void send(proto::Request request, std::vector<ipc::Fd> fds = {});
  // Sends any bytes; or a request of any kind with any body, whose first field is `subject`, merged into `base`.
  void improvise(Input& input, std::uint64_t subject, const proto::Request& base = {}, std::vector<ipc::Fd> fds = {});
  std::vector<Received> receive();

  [[nodiscard]] bool detached() const { return link_.ended(); }
  [[nodiscard]] bool all_answered() const { return unanswered_.empty(); }

 private:
  ipc::Link link_;
  std::uint64_t last_id_ = 0;
  std::set<std::uint64_t> unanswered_;
};

// A loopback port that this process holds and does not listen on.
const proto::Address& refusing_address();

}  // namespace ssl2::fuzz
