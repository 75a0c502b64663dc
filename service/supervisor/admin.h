#pragma once

#include <functional>

#include "service/supervisor/statistics.h"

namespace ssl2::supervisor {

// Answers ssl2ctl and ssl2:stats/0.
class Admin {
 public:
  // Both throw if they cannot begin.
  struct Actions {
    io::Callback reload;
    std::function<void(const proto::AdminRequest&, const Reply&)> upgrade;
  };

  Admin(WorkerPool& workers, Statistics& statistics, Actions actions)
      : workers_(workers), statistics_(statistics), actions_(std::move(actions)) {}

  void answer(Caller& caller, const proto::AdminRequest& request, const Reply& reply);
  void send_status(std::uint64_t asker, const Reply& reply);

 private:
  void send_own_share(Caller& caller, const Reply& reply);
  void send_connections(const proto::ConnectionCursor& from, const Reply& reply);

  WorkerPool& workers_;
  Statistics& statistics_;
  Actions actions_;
};

}  // namespace ssl2::supervisor
