#pragma once

#include <list>

#include "service/handover/state_transfer.h"
#include "service/worker/account.h"
#include "service/worker/connector.h"
#include "service/worker/shared.h"
#include "service/worker/stream_table.h"

namespace ssl2::saved {
class Channel;
}

namespace ssl2::worker {

// Opens a channel's connections: checks the quotas, gives each a slot, and answers the request with Opened.
// A call that throws has not answered its request.
class Opener {
 public:
  Opener(StreamHost& host, Shared& shared, Account& account, StreamTable& streams)
      : host_(host), shared_(shared), account_(account), streams_(streams) {}

  void connect(RequestId id, const proto::Connect& request);
  void adopt(RequestId id, const proto::Adopt& request, std::vector<ipc::Fd> fds);
  void open_codec(RequestId id);

  // The two steps for a socket that the caller obtains in between. admit() throws Failure if there is no room.
  ledger::Charge admit();
  Handle open_socket(RequestId id, ledger::Charge charge, ipc::Fd socket);

  [[nodiscard]] bool is_connecting() const { return !connectors_.empty(); }
  // Leaves their requests unanswered.
  void cancel_connects() { connectors_.clear(); }

  // For an upgrade: the TCP connects in progress.
  void save(saved::Channel& into, handover::Outgoing& descriptors) const;
  void restore(const saved::Channel& from, handover::Incoming& descriptors);

 private:
  void await_connection(Connector::Attempt attempt, ledger::Charge charge);
  Handle open(RequestId id, ledger::Charge charge, std::shared_ptr<Transport> transport, Handle carrier_handle = {});
  Handle reserve_slot();

  StreamHost& host_;
  Shared& shared_;
  Account& account_;
  StreamTable& streams_;
  std::list<std::optional<Connector>> connectors_;
};

}  // namespace ssl2::worker
