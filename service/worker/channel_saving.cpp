// A Channel as messages, and back. Until resume(), a restored one does nothing that its client or a peer could notice.

#include <algorithm>

#include "service/handover/link.h"
#include "service/worker/channel.h"
#include "service/worker/config_saving.h"
#include "service/worker/connection.h"
#include "service/worker/remote_handshake.h"
#include "service/worker/retained_handshakes.h"
#include "service/worker/ring_transport.h"
#include "service/worker/socket_transport.h"

namespace ssl2::worker {
namespace {

void save_pool(const shm::Pool::State& pool, saved::Pool& into) {
  for (const shm::Pool::FreeBlocks& blocks : pool.free) {
    saved::Pool::SizeClass& free = *into.add_free();
    free.mutable_with_pages()->Add(blocks.idle.begin(), blocks.idle.end());
    free.mutable_with_pages()->Add(blocks.recent.begin(), blocks.recent.end());
    free.mutable_punched()->Add(blocks.punched.begin(), blocks.punched.end());
    free.set_never_used_from(blocks.never_used_from);
  }
  for (const shm::Slot slot : pool.holders) into.add_holders(index_of(slot));
  into.set_resident_bytes(pool.resident_bytes);
  into.set_budget_used(pool.budget_used);
}

shm::Pool::State restore_pool(const saved::Pool& from) {
  shm::Pool::State pool;
  std::size_t size_class = 0;
  for (const saved::Pool::SizeClass& free : from.free()) {
    pool.free.at(size_class++) = {.recent = {free.with_pages().begin(), free.with_pages().end()},
                                  .idle = {},
                                  .punched = {free.punched().begin(), free.punched().end()},
                                  .never_used_from = free.never_used_from()};
  }
  for (const std::uint32_t slot : from.holders()) pool.holders.push_back(shm::Slot{slot});
  pool.resident_bytes = from.resident_bytes();
  pool.budget_used = from.budget_used();
  return pool;
}

void save_transport(const Transport& transport, saved::Connection& into, handover::Outgoing& descriptors) {
  if (const auto* socket = dynamic_cast<const SocketTransport*>(&transport)) {
    into.set_socket(descriptors.add(socket->socket()));
    into.set_sent_fin(socket->sent_fin());
    into.set_idle(socket->idle() && into.state() == saved::Connection::ESTABLISHED);
  } else {
    into.set_ring_transport(number_of(dynamic_cast<const RingTransport&>(transport).handle()));
  }
}

std::shared_ptr<Transport> restore_socket(io::Loop& loop, const saved::Connection& from,
                                          handover::Incoming& descriptors) {
  auto transport = std::make_shared<SocketTransport>(loop, descriptors.take(from.socket()), from.sent_fin());
  if (from.idle()) transport->start_idle();
  return transport;
}

}  // namespace

saved::ChannelBasis Channel::save_basis(handover::Outgoing& descriptors) const {
  saved::ChannelBasis basis;
  basis.set_client(client_);
  basis.set_uid(account_.uid());
  basis.set_ledger(descriptors.add(account_.row().ledger_fd()));
  basis.set_ledger_row(account_.row().number());
  basis.set_segment(descriptors.add(account_.segment().get()));
  basis.set_slots(account_.geometry().slots);
  basis.set_budget_bytes(account_.geometry().budget_bytes);
  basis.set_doorbell(descriptors.add(endpoint_.doorbell.fd()));
  return basis;
}

Channel::Channel(Shared& shared, const saved::ChannelBasis& basis, handover::Incoming& descriptors,
                 const ledger::Row& row)
    : Channel(shared, basis.client(),
              Account(basis.client(), basis.uid(), row, {basis.slots(), basis.budget_bytes()},
                      descriptors.take(basis.segment())),
              descriptors.take(basis.doorbell())) {}

void Channel::save_configs(ConfigSaver& configs) const {
  saved::Channel not_needed_yet;
  configs.add(configs_, not_needed_yet);
  for (const Connection* each : connections()) configs.add(each->config());
}

std::vector<Connection*> Channel::connections() const {
  std::vector<Connection*> found;
  for (const Handle handle : streams_.handles()) {
    if (auto* each = dynamic_cast<Connection*>(streams_.find(handle))) found.push_back(each);
  }
  return found;
}

bool Channel::has_handshakes() const { return std::ranges::any_of(connections(), &Connection::is_handshaking); }

void Channel::save(saved::Channel& into, ConfigSaver& configs, handover::Outgoing& descriptors) const {
  into.set_channel(serial_);
  if (peer_) *into.mutable_client() = handover::save(*peer_, descriptors);
  into.set_pushed(endpoint_.ready_out.pushed());
  into.set_popped(endpoint_.ready_in.popped());
  save_pool(endpoint_.pool.state(), *into.mutable_pool());
  for (const std::uint32_t generation : streams_.generations()) into.add_generations(generation);
  configs.add(configs_, into);
  for (const Handle handle : streams_.handles()) {
    if (const auto* each = dynamic_cast<const Connection*>(streams_.find(handle))) {
      saved::Connection& added = *into.add_connections();
      each->save(added, configs);
      save_transport(each->transport(), added, descriptors);
      if (streams_.is_scheduled(slot_of(handle))) added.set_idle(false);
    } else {
      dynamic_cast<const RingTransport&>(*streams_.find(handle)).save(*into.add_ring_transports());
    }
  }
  acceptor_.save(into, configs, descriptors);
  opener_.save(into, descriptors);
}

void Channel::restore(const saved::Channel& from, const ConfigRestorer& configs, handover::Incoming& descriptors) {
  if (from.has_client()) talk_to(handover::restore(from.client(), descriptors));
  endpoint_.ready_out.resume_at(from.pushed());
  endpoint_.ready_in.resume_at(from.popped());
  endpoint_.pool.resume_at(restore_pool(from.pool()));
  configs.restore_ids(from);
  streams_.restore_slots({from.generations().begin(), from.generations().end()});
  restore_streams(from, configs, descriptors);
  streams_.restore_vacancies();
  acceptor_.restore(from, configs, descriptors);
  opener_.restore(from, descriptors);
}

// Every connection that was not idle is scheduled, so that its first turn renews the waits that were not saved.
void Channel::restore_streams(const saved::Channel& from, const ConfigRestorer& configs,
                              handover::Incoming& descriptors) {
  StreamHost& host = *this;
  std::unordered_map<std::uint64_t, std::shared_ptr<RingTransport>> transports;
  for (const saved::RingTransport& each : from.ring_transports()) {
    streams_.place(Handle{each.handle()}, transports[each.handle()] = std::make_shared<RingTransport>(host, each));
  }
  const auto transport_of = [&](const saved::Connection& each) -> std::shared_ptr<Transport> {
    if (each.socket() != 0) return restore_socket(loop(), each, descriptors);
    if (transports.contains(each.ring_transport())) return transports.at(each.ring_transport());
    return std::make_shared<RingTransport>(host, saved::RingTransport());
  };
  std::shared_ptr<HandshakeLink> handshakes;
  if (from.handshakes() != 0) handshakes = std::make_shared<HandshakeLink>(host, descriptors.take(from.handshakes()));
  for (const saved::Connection& each : from.connections()) {
    const Handle handle{each.handle()};
    const auto made = std::make_shared<Connection>(host, handle, shared_.buffers, transport_of(each), account_,
                                                   account_.row().charge_connection());
    made->restore(each, configs, handshakes);
    streams_.place(handle, made);
    if (!each.idle()) schedule(handle);
  }
}

void Channel::give_up() {
  peer_.reset();
  account_.row().give_up();
}

std::unique_ptr<RetainedHandshakes> Channel::retain_handshakes(ipc::Fd link) {
  auto retained = std::make_unique<RetainedHandshakes>(loop(), std::move(link), shared_.keyring, account_.uid());
  for (Connection* each : connections()) {
    if (each->is_handshaking()) each->move_handshake_to(*retained);
  }
  return retained;
}

}  // namespace ssl2::worker
