#pragma once

#include "ipc/link.h"
#include "service/worker/acceptor.h"
#include "service/worker/config_table.h"

namespace ssl2::worker {

// Parses the requests of one channel's client, and passes each to the part that serves it.
class RequestRouter {
 public:
  RequestRouter(StreamHost& host, Shared& shared, const StreamTable& streams, ConfigTable& configs, Opener& opener,
                Acceptor& acceptor)
      : host_(host), shared_(shared), streams_(streams), configs_(configs), opener_(opener), acceptor_(acceptor) {}

  // A request that fails is answered with its error. Throws shm::Violation if the client has broken the protocol.
  void on_frame(ipc::Frame frame);

 private:
  void answer(const proto::Request& request, std::vector<ipc::Fd> fds);
  void answer_for_stream(const proto::Request& request);
  void define_config(const proto::Request& request);
  void load_config(const proto::Request& request);
  void drop_config(std::uint64_t id);
  void close(RequestId id, const proto::Close& request);
  [[nodiscard]] std::shared_ptr<const Config> config_of(const proto::Request& request) const;

  StreamHost& host_;
  Shared& shared_;
  const StreamTable& streams_;
  ConfigTable& configs_;
  Opener& opener_;
  Acceptor& acceptor_;
};

}  // namespace ssl2::worker
