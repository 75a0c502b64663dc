#include "service/worker/channel.h"

#include <sys/socket.h>

#include "schemas/release.h"
#include "service/log.h"
#include "service/worker/connection.h"
#include "shm/address_space.h"

namespace ssl2::worker {
namespace {

using namespace std::chrono_literals;

// An embedded engine should exit soon after its VM. A VM that stopped in order has already waited for stalled peers, so
// this limit is short.
constexpr StallLimit kAfterEmbeddedVm{.time = 5s, .resets = false};

shm::Geometry affordable(shm::Geometry wanted, const proto::AddClient& client) {
  if (client.has_max_segment_bytes()) wanted = wanted.within(client.max_segment_bytes());
  return wanted.within(shm::spare_address_space());
}

proto::Event ready_event(const proto::Attach& attach, shm::Geometry geometry) {
  proto::Event event;
  event.mutable_channel_ready()->set_protocol(std::min(kNewestProtocol, attach.newest_protocol()));
  event.mutable_channel_ready()->set_slots(geometry.slots);
  event.mutable_channel_ready()->set_budget_bytes(geometry.budget_bytes);
  return event;
}

}  // namespace

Channel::Channel(Shared& shared, const proto::AddClient& client, ipc::Fd control, const ipc::Fd& ledger,
                 shm::Geometry wanted)
    : Channel(shared, client, std::move(control), Account(client, ledger, affordable(wanted, client)),
              ipc::socket_pair(SOCK_STREAM)) {}

Channel::Channel(Shared& shared, const proto::AddClient& client, ipc::Fd control, Account account,
                 std::pair<ipc::Fd, ipc::Fd> doorbell)
    : Channel(shared, client.client(), std::move(account), std::move(doorbell.first)) {
  talk_to({ipc::Link(std::move(control)), false});
  std::vector<ipc::Fd> for_client;
  for_client.push_back(ipc::duplicate(account_.segment().get()));
  for_client.push_back(std::move(doorbell.second));
  peer_->send(ready_event(client.attach(), account_.geometry()), std::move(for_client));
  doorbell_watch_.await_readable();
  if (shared.draining) announce_drain();
}

Channel::Channel(Shared& shared, ClientId client, Account account, ipc::Fd doorbell)
    : shared_(shared),
      client_(client),
      account_(std::move(account)),
      endpoint_(shm::Side::engine, account_.segment(), account_.geometry(), std::move(doorbell)),
      streams_(endpoint_.other),
      configs_(account_, shared.keyring, shared.certificates),
      opener_(*this, shared, account_, streams_),
      acceptor_(*this, shared, account_, streams_, opener_),
      router_(*this, shared, streams_, configs_, opener_, acceptor_),
      doorbell_watch_(shared.loop, endpoint_.doorbell.fd(), [this] { on_doorbell(); }),
      sweeper_(shared.loop, endpoint_.pool, streams_, guard()) {}

Channel::~Channel() {
  acceptor_.leave_listeners();
  flush_notifications();
}

template <typename Work>
void Channel::guarded(const Work& work) {
  try {
    work();
  } catch (const std::exception& exception) {
    log::warning("detaching a channel of client " + std::to_string(client_) + ": " + exception.what());
    detach(true);
  }
}

Guard Channel::guard() {
  return [this](const io::Callback& work) { guarded(work); };
}

void Channel::talk_to(io::Peer::Resumed client) {
  peer_.emplace(
      loop(), std::move(client), [this](ipc::Frame frame) { guarded([&] { router_.on_frame(std::move(frame)); }); },
      [this] { guarded([this] { detach(false); }); });
}

// A remote peer decides how large a ticket or a handshake's result is, and must not be able to end the channel with
// them. So tickets are dropped, and handshakes wait, while the client is behind.
void Channel::send(const proto::Event& event) {
  const bool is_ticket = event.notice().notice().has_ticket();
  if (is_ticket && (congested() || event.ByteSizeLong() > ipc::kMaxEventBytes)) return;
  if (!peer_) return;
  peer_->queue(event);
  flush_due_ = std::min(flush_due_, Clock::now() + kEventDelay);
}

void Channel::flush_notifications() {
  flush_due_ = Clock::time_point::max();
  endpoint_.ready_out.set_defers(shared_.wake_policy.defers());
  endpoint_.ready_out.wake_reader();
  if (peer_) peer_->send_queued();
}

void Channel::remove(Handle handle) {
  acceptor_.forget(handle);
  streams_.remove(handle);
}

StallLimit Channel::stall_limit() const {
  if (shared_.embedded && !peer_) return kAfterEmbeddedVm;
  return {.time = shared_.close_stall, .resets = true};
}

// If the client has closed its doorbell, it is leaving or has stopped caring; the control socket says which.
void Channel::on_doorbell() {
  if (endpoint_.doorbell.drain() && peer_) doorbell_watch_.await_readable();
  if (exit_watch_ || endpoint_.other.exit().exiting == 0) return;
  guarded([this] { exit_watch_.emplace(loop(), streams_, endpoint_.other.exit(), guard()); });
}

bool Channel::serve(Weight weight) {
  if (weight == Weight::handshake && congested()) return false;
  Scheduler::Round round;
  guarded([&] {
    if (weight == Weight::light && peer_) scheduler_.collect(streams_, endpoint_.ready_in);
    scheduler_.run(streams_, weight, round);
  });
  if (round.turns > 0) flush_due_ = std::min(flush_due_, Clock::now() + round.notify_within);
  if (flush_due_ != Clock::time_point::max() && Clock::now() >= flush_due_) flush_notifications();
  streams_.destroy_removed();
  if (endpoint_.pool.claim_sweeps()) sweeper_.start();
  return round.turns > 0;
}

bool Channel::prepare_to_sleep() { return !peer_ || endpoint_.ready_in.prepare_to_sleep(); }

void Channel::announce_drain() {
  proto::Event event;
  event.mutable_draining();
  send(event);
}

void Channel::dismiss() {
  if (peer_) ::shutdown(peer_->fd(), SHUT_RD);
}

proto::ChannelUsage Channel::take_usage() {
  proto::ChannelUsage usage = account_.take_usage();
  usage.mutable_holdings()->set_tls_configurations(configs_.count_configurations());
  return usage;
}

bool Channel::list_connections(std::uint32_t first, std::uint32_t end, proto::ConnectionPage& page) const {
  for (std::uint32_t index = first; index < end; ++index) {
    if (const auto* found = dynamic_cast<const Connection*>(streams_.occupant(shm::Slot{index}))) {
      (*page.add_connections() = found->describe()).set_vm(client_);
    }
  }
  return end < streams_.slots_end();
}

// Ends the client's use of the channel. What it had sent is still delivered, unless `reset` says that it broke the
// protocol and its rings cannot be trusted.
void Channel::detach(bool reset) {
  flush_notifications();
  if (peer_ && shared_.report_end) shared_.report_end(client_);
  peer_.reset();
  opener_.cancel_connects();
  configs_.clear();
  for (const Handle handle : streams_.handles()) {
    const bool given_back = acceptor_.give_back(handle);
    if (Stream* stream = streams_.find(handle)) stream->abandon(reset && !given_back);
  }
  acceptor_.leave_listeners();
}

}  // namespace ssl2::worker
