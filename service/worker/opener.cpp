#include "service/worker/opener.h"

#include "service/failure.h"
#include "service/handover/state.pb.h"
#include "service/net/address.h"
#include "service/net/socket_options.h"
#include "service/worker/connection.h"
#include "service/worker/ring_transport.h"
#include "service/worker/socket_transport.h"

namespace ssl2::worker {

void Opener::connect(RequestId id, const proto::Connect& request) {
  ledger::Charge charge = admit();
  await_connection(Connector::start(id, request), std::move(charge));
}

void Opener::adopt(RequestId id, const proto::Adopt& request, std::vector<ipc::Fd> fds) {
  ledger::Charge charge = admit();
  if (fds.empty()) throw Failure(posix_error(EMFILE, "the descriptor did not reach the engine"));
  check_adoptable(fds.front().get());
  net::set_options(fds.front().get(), request.options());
  open_socket(id, std::move(charge), std::move(fds.front()));
}

void Opener::open_codec(RequestId id) {
  ledger::Charge charge = admit();
  const Handle handle = reserve_slot();
  const auto transport = std::make_shared<RingTransport>(host_, handle);
  streams_.place(handle, transport);
  open(id, std::move(charge), transport, handle);
}

ledger::Charge Opener::admit() {
  if (shared_.draining) throw Failure(proto::Error::DRAINING, "this worker is draining");
  // A codec takes two slots.
  if (streams_.free_slots() < connectors_.size() + 2) {
    throw Failure(proto::Error::QUOTA, "the channel has no free slot", "connections");
  }
  return account_.charge_connection();
}

Handle Opener::open_socket(RequestId id, ledger::Charge charge, ipc::Fd socket) {
  return open(id, std::move(charge), std::make_shared<SocketTransport>(host_.loop(), std::move(socket)));
}

void Opener::await_connection(Connector::Attempt attempt, ledger::Charge charge) {
  const auto entry = connectors_.emplace(connectors_.end());
  const auto done = [this, id = attempt.request, entry, charge](ipc::Fd socket, const proto::Error& error) mutable {
    connectors_.erase(entry);
    if (!socket) {
      charge.reset();  // The quota must be free before the client hears, since it may retry on another worker.
      return host_.refuse(id, error);
    }
    try {
      open_socket(id, std::move(charge), std::move(socket));
    } catch (const std::exception& exception) {
      host_.refuse(id, error_from(exception));
    }
  };
  try {
    entry->emplace(host_.loop(), std::move(attempt), done);
  } catch (...) {
    connectors_.erase(entry);
    throw;
  }
}

Handle Opener::open(RequestId id, ledger::Charge charge, std::shared_ptr<Transport> transport, Handle carrier_handle) {
  proto::Event event;
  proto::Opened& opened = *event.mutable_opened();
  *opened.mutable_local() = net::local_address(transport->socket());
  *opened.mutable_peer() = net::peer_address(transport->socket());
  const Handle handle = reserve_slot();
  try {
    streams_.place(handle, std::make_shared<Connection>(host_, handle, shared_.buffers, std::move(transport), account_,
                                                        std::move(charge)));
  } catch (...) {
    streams_.remove(handle);
    if (carrier_handle != Handle{}) streams_.remove(carrier_handle);
    throw;
  }
  opened.set_handle(number_of(handle));
  opened.set_carrier_handle(number_of(carrier_handle));
  host_.reply(id, std::move(event));
  return handle;
}

Handle Opener::reserve_slot() {
  const Handle handle = streams_.reserve();
  host_.endpoint().reset(slot_of(handle));
  return handle;
}

void Opener::save(saved::Channel& into, handover::Outgoing& descriptors) const {
  for (const std::optional<Connector>& connector : connectors_) {
    const Connector::Attempt& attempt = connector->attempt();
    saved::Channel::Connector& added = *into.add_connectors();
    added.set_request(attempt.request);
    added.set_socket(descriptors.add(attempt.socket.get()));
    if (attempt.deadline) added.set_deadline(handover::save_time(*attempt.deadline));
  }
}

void Opener::restore(const saved::Channel& from, handover::Incoming& descriptors) {
  for (const saved::Channel::Connector& each : from.connectors()) {
    Connector::Attempt attempt{each.request(), descriptors.take(each.socket()), std::nullopt};
    if (each.has_deadline()) attempt.deadline = handover::restore_time(each.deadline());
    await_connection(std::move(attempt), account_.row().charge_connection());
  }
}

}  // namespace ssl2::worker
