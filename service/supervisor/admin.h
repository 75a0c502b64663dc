#pragma once

#include <functional>

#include "service/supervisor/statistics.h"

namespace ssl2::supervisor {

// Answers ssl2ctl, ssl2:stats/0 and ssl2:metrics/0.
class Admin {
 public:
  // Both throw if they cannot begin.
  struct Actions {
    std::function<std::vector<std::string>()> reload;  // Returns its warnings.
    std::function<void(const proto::AdminRequest&, const Reply&)> upgrade;
  };

  Admin(WorkerPool& workers, Statistics& statistics, Actions actions)
      : workers_(workers), statistics_(statistics), actions_(std::move(actions)) {}

  void answer(Caller& caller, const proto::AdminRequest& request, const Reply& reply);
  void send_status(std::uint64_t requester, const Reply& reply);

 private:
  void send_own_share(Caller& caller, const Reply& reply);
  void send_in_parts(const Caller& caller, const Reply& reply, std::function<std::string(const Caller&)> make);
  void reload(const Caller& caller, const Reply& reply);
  void send_connections(const proto::ConnectionCursor& from, const Reply& reply);

  WorkerPool& workers_;
  Statistics& statistics_;
  Actions actions_;
};

}  // namespace ssl2::supervisor
