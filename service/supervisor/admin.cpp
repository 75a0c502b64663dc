#include "service/supervisor/admin.h"

#include "service/failure.h"

namespace ssl2::supervisor {

using proto::AdminRequest;

void Admin::answer(Caller& caller, const AdminRequest& request, const Reply& reply) {
  const bool is_own = request.verb() == AdminRequest::OWN_SHARE || request.verb() == AdminRequest::OWN_METRICS;
  if (is_own && !caller.attached()) {
    throw Failure(proto::Error::BAD_REQUEST, "only a client that has attached has a share");
  }
  if (!is_own && !caller.credentials().is_operator()) {
    throw Failure(proto::Error::DENIED, "only the engine's own user and root may do this");
  }
  switch (request.verb()) {
    case AdminRequest::OWN_SHARE:
      return send_own_share(caller, reply);
    case AdminRequest::OWN_METRICS:
      return send_in_parts(caller, reply, [this](const Caller& vm) { return statistics_.metrics_of(vm); });
    case AdminRequest::METRICS:
      return send_in_parts(caller, reply, [this](const Caller&) { return statistics_.metrics(); });
    case AdminRequest::CERTIFICATES:
      return send_in_parts(caller, reply,
                           [this](const Caller&) { return statistics_.certificates().SerializeAsString(); });
    case AdminRequest::STATUS:
      return send_status(caller.id(), reply);
    case AdminRequest::CONNECTIONS:
      return send_connections(request.from(), reply);
    case AdminRequest::RELOAD:
      return reload(caller, reply);
    case AdminRequest::UPGRADE:
      return actions_.upgrade(request, reply);
    default:
      throw Failure(proto::Error::BAD_REQUEST, "this engine does not know the command");
  }
}

void Admin::send_own_share(Caller& caller, const Reply& reply) {
  statistics_.refresh(caller.id(), [this, weak = caller.weak_from_this(), reply] {
    proto::Event event;
    if (const auto vm = weak.lock()) *event.mutable_admin()->mutable_own_share() = statistics_.share_of(*vm);
    reply.send(std::move(event));
  });
}

void Admin::send_in_parts(const Caller& caller, const Reply& reply, std::function<std::string(const Caller&)> make) {
  statistics_.refresh(caller.id(), [reply, make = std::move(make)] { reply.send_in_parts(make); });
}

// The reply waits for a report from every worker. Orders are handled in sequence, so each then has the new settings.
void Admin::reload(const Caller& caller, const Reply& reply) {
  proto::Event event;
  for (std::string& warning : actions_.reload()) event.mutable_admin()->add_warnings(std::move(warning));
  statistics_.refresh(caller.id(), [reply, event] { reply.send(event); });
}

void Admin::send_status(std::uint64_t requester, const Reply& reply) {
  statistics_.refresh(requester, [this, reply] {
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
