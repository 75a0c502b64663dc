#include "service/supervisor/admin.h"

#include "service/failure.h"

namespace ssl2::supervisor {

using proto::AdminRequest;

void Admin::answer(Caller& caller, const AdminRequest& request, const Reply& reply) {
  if (request.verb() == AdminRequest::OWN_SHARE) return send_own_share(caller, reply);
  if (!caller.credentials().is_operator()) {
    throw Failure(proto::Error::DENIED, "only the engine's own user and root may do this");
  }
  switch (request.verb()) {
    case AdminRequest::STATUS:
      return send_status(caller.id(), reply);
    case AdminRequest::CONNECTIONS:
      return send_connections(request.from(), reply);
    case AdminRequest::RELOAD:
      actions_.reload();
      // A worker that has answered a survey has also obeyed the orders before it.
      return statistics_.refresh(caller.id(), [reply] { reply.send(); });
    case AdminRequest::UPGRADE:
      return actions_.upgrade(request, reply);
    default:
      throw Failure(proto::Error::BAD_REQUEST, "this engine does not know the command");
  }
}

void Admin::send_own_share(Caller& caller, const Reply& reply) {
  if (!caller.attached()) throw Failure(proto::Error::BAD_REQUEST, "only a client that has attached has a share");
  statistics_.refresh(caller.id(), [this, asker = caller.weak_from_this(), reply] {
    proto::Event event;
    if (const auto vm = asker.lock()) *event.mutable_admin()->mutable_own_share() = statistics_.share_of(*vm);
    reply.send(std::move(event));
  });
}

void Admin::send_status(std::uint64_t asker, const Reply& reply) {
  statistics_.refresh(asker, [this, reply] {
    proto::Event event;
    *event.mutable_admin()->mutable_status() = statistics_.status();
    reply.send(std::move(event));
  });
}

// A worker that has ended has no connections.
void Admin::send_connections(const proto::ConnectionCursor& from, const Reply& reply) {
  const auto send = [reply](const proto::Report& report) {
    proto::Event event;
    *event.mutable_admin()->mutable_connections() = report.connections();
    reply.send(std::move(event));
  };
  proto::Order order;
  *order.mutable_list_connections() = from;
  for (Worker* worker : workers_.working()) {
    if (std::cmp_equal(worker->pid(), from.worker_pid())) return worker->ask(order, send);
  }
  send({});
}

}  // namespace ssl2::supervisor
