#pragma once

#include "service/io/peer.h"
#include "service/worker/exit_watch.h"
#include "service/worker/request_router.h"
#include "service/worker/scheduler.h"
#include "service/worker/sweeper.h"

namespace ssl2::worker {

class RetainedHandshakes;

// Owns everything that one client has on this worker, from the client's attaching to its last connection's end, and
// sends that client its events. If the client breaks the protocol, only its own channel is detached.
class Channel final : private StreamHost {
 public:
  static constexpr shm::Geometry kGeometry{.slots = 1U << 17U, .budget_bytes = std::uint64_t{64} << 20U};

  // Sends ChannelReady. The segment is smaller than `wanted` if either side is short of address space.
  Channel(Shared& shared, const proto::AddClient& client, ipc::Fd control, const ipc::Fd& ledger,
          shm::Geometry wanted = kGeometry);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // Gives a turn to some of the streams that wait with this weight. Returns false if there were none.
  bool serve(Weight weight);
  // Sends the queued events and rings the doorbell, both of which serve() delays. Call it when there is no more work.
  void flush_notifications();
  // Returns false if work came meanwhile.
  bool prepare_to_sleep();
  void cancel_sleep() { endpoint_.ready_in.cancel_sleep(); }

  void announce_drain();
  [[nodiscard]] bool has_connections() const { return streams_.size() > 0 || opener_.is_connecting(); }
  [[nodiscard]] bool finished() const { return !peer_ && !has_connections(); }

  // For the supervisor.
  [[nodiscard]] ClientId client() const { return client_; }
  // Takes no more requests after those already sent, and then ends as if the client had left.
  void dismiss();
  proto::ChannelUsage take_usage();
  // Adds the connections in the slots from `first` up to `end`. Returns true if there may be more after those.
  bool list_connections(std::uint32_t first, std::uint32_t end, proto::ConnectionPage& page) const;

  // For an upgrade (channel_saving.cpp). The old worker calls these, in this order.
  [[nodiscard]] std::uint64_t serial() const { return serial_; }
  [[nodiscard]] std::size_t stream_count() const { return streams_.size(); }
  saved::ChannelBasis save_basis(handover::Outgoing& descriptors) const;
  void save_configs(ConfigSaver& configs) const;
  void save(saved::Channel& into, ConfigSaver& configs, handover::Outgoing& descriptors) const;
  [[nodiscard]] bool has_handshakes() const;
  // After give_up(), only retain_handshakes() and the destructor may be called. The client notices neither.
  void give_up();
  std::unique_ptr<RetainedHandshakes> retain_handshakes(ipc::Fd link);
  // The successor calls these. The listeners must be there before restore().
  Channel(Shared& shared, const saved::ChannelBasis& basis, handover::Incoming& descriptors, const ledger::Row& row);
  ConfigTable& configs() { return configs_; }
  void restore(const saved::Channel& from, const ConfigRestorer& configs, handover::Incoming& descriptors);
  void resume() { on_doorbell(); }

 private:
  using Clock = std::chrono::steady_clock;

  Channel(Shared& shared, const proto::AddClient& client, ipc::Fd control, Account account,
          std::pair<ipc::Fd, ipc::Fd> doorbell);
  Channel(Shared& shared, ClientId client, Account account, ipc::Fd doorbell);

  io::Loop& loop() override { return shared_.loop; }
  shm::Endpoint& endpoint() override { return endpoint_; }
  void send(const proto::Event& event) override;
  void schedule(Handle handle) override { scheduler_.schedule(streams_, slot_of(handle)); }
  void remove(Handle handle) override;
  [[nodiscard]] StallLimit stall_limit() const override;

  template <typename Work>
  void guarded(const Work& work);
  Guard guard();
  [[nodiscard]] bool congested() const { return peer_ && peer_->congested(); }
  void talk_to(io::Peer::Resumed client);
  void on_doorbell();
  void detach(bool reset);

  // channel_saving.cpp
  [[nodiscard]] std::vector<Connection*> connections() const;
  void restore_streams(const saved::Channel& from, const ConfigRestorer& configs, handover::Incoming& descriptors);

  Shared& shared_;
  std::uint64_t serial_ = ++shared_.channels_made;
  ClientId client_;
  Account account_;
  shm::Endpoint endpoint_;
  StreamTable streams_;
  Scheduler scheduler_;
  ConfigTable configs_;
  Opener opener_;
  Acceptor acceptor_;
  RequestRouter router_;
  Clock::time_point flush_due_ = Clock::time_point::max();
  std::optional<io::Peer> peer_;  // Empty once the client has gone.
  io::Watch doorbell_watch_;
  Sweeper sweeper_;
  std::optional<ExitWatch> exit_watch_;
};

}  // namespace ssl2::worker
