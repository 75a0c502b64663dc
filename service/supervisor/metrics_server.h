#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string>

#include "schemas/socket.pb.h"
#include "service/handover/state_transfer.h"
#include "service/supervisor/acceptor.h"

namespace ssl2::supervisor {

// Answers GET /metrics over plain HTTP, one request per connection.
class MetricsServer {
 public:
  // Calls its argument with the text, now or later. It may throw instead.
  using Source = std::function<void(std::function<void(const std::string&)>)>;

  // Throws std::system_error.
  MetricsServer(io::Loop& loop, const proto::Address& address, Source source);
  MetricsServer(io::Loop& loop, const saved::Supervisor& from, handover::Incoming& descriptors, Source source);

  // No exchange may be waiting for the source.
  void save(saved::Supervisor& into, handover::Outgoing& descriptors) const;

  [[nodiscard]] proto::Address address() const;

 private:
  class Exchange;
  MetricsServer(io::Loop& loop, ipc::Fd socket, Source source);
  void add(ipc::Fd connection);

  io::Loop& loop_;
  Source source_;
  ipc::Fd socket_;
  Acceptor acceptor_;
  std::list<std::shared_ptr<Exchange>> exchanges_;
};

}  // namespace ssl2::supervisor
