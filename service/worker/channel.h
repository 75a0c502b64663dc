#pragma once

#include <functional>
#include <list>
#include <map>
#include <unordered_map>

#include "schemas/worker.pb.h"
#include "service/handover/parcel.h"
#include "service/io/peer.h"
#include "service/worker/config_table.h"
#include "service/worker/connector.h"
#include "service/worker/exit_watch.h"
#include "service/worker/listener.h"
#include "service/worker/stream_table.h"
#include "service/worker/wire.h"

namespace ssl2::worker {

class ConfigRestorer;
class ConfigSaver;
class Connection;
class LentHandshakes;

// What a worker's channels have in common.
struct Shared {
  // The last of each kind that stays in force, encoded.
  using StandingOrders = std::map<proto::Order::BodyCase, std::shared_ptr<const std::string>>;

  io::Loop loop;
  BatchBuffers buffers;
  tls::Keyring keyring;
  CertificateInventory certificates;
  ReturnQueue::Backlogged backlogged;
  std::map<ListenerId, Listener> listeners;
  std::function<void()> catch_up_with_supervisor;
  std::function<void(ClientId)> report_end;
  StandingOrders standing_orders;
  std::uint64_t channels_made = 0;
  std::chrono::seconds close_stall{};
  bool embedded = false;
  bool draining = false;
};

// Everything that one client has on this worker. Whatever the client does, the harm ends here.
// Its life cycle and turns are in channel.cpp, and its answers to requests in requests.cpp.
class Channel final : private StreamHost, private Acceptor {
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
  // Sends the events and rings the doorbell that serve() may put off. Call it when there is no more work.
  void tell_news();
  // Returns false if work came meanwhile.
  bool prepare_to_sleep();
  void cancel_sleep() { endpoint_.ready_in.cancel_sleep(); }

  void announce_drain();
  [[nodiscard]] bool has_connections() const { return streams_.size() > 0 || !connectors_.empty(); }
  [[nodiscard]] bool finished() const { return !peer_ && !has_connections(); }

  // For the supervisor.
  [[nodiscard]] ClientId client() const { return client_; }
  // Takes no more requests after those already sent, and then ends as if the client had left.
  void dismiss();
  proto::ChannelUsage take_usage();
  // Adds the connections in the slots from `first` up to `end`. Returns true if there may be more after those.
  bool list_connections(std::uint32_t first, std::uint32_t end, proto::ConnectionPage& page) const;

  // For an upgrade: channel_saving.cpp. The old worker's calls, in their order.
  [[nodiscard]] std::uint64_t serial() const { return serial_; }
  saved::ChannelBasis save_basis(handover::Outgoing& descriptors) const;
  void save_configs(ConfigSaver& configs) const;
  void save(saved::Channel& into, ConfigSaver& configs, handover::Outgoing& descriptors) const;
  [[nodiscard]] bool has_handshakes() const;
  // After this it may only lend its handshakes and be destroyed, which the client does not notice.
  void give_up();
  std::unique_ptr<LentHandshakes> lend_handshakes(ipc::Fd link);
  // The successor's. The listeners must be there before restore().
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
  void schedule(Handle handle) override { streams_.schedule(slot_of(handle)); }
  void remove(Handle handle) override;
  [[nodiscard]] StallLimit stall_limit() const override;

  [[nodiscard]] bool is_busier_than_others() const override { return account_.is_busier_than_others(); }
  ledger::Charge admit() override;
  void accepted(const AcceptRequest& request, ledger::Charge charge, ipc::Fd socket,
                std::shared_ptr<ReturnQueue> way_back) override;
  void accept_failed(RequestId id, const proto::Error& error) override;
  void accept_delayed(const proto::Error& error) override;

  // channel.cpp
  template <typename Work>
  void guarded(const Work& work);
  [[nodiscard]] bool congested() const { return peer_ && peer_->congested(); }
  void talk_to(io::Peer::Resumed client);
  void on_doorbell();
  void collect_ready();
  void sweep();
  void punch();
  void detach(bool reset);
  void leave_listeners();

  // requests.cpp
  void on_frame(ipc::Frame frame);
  void answer(const proto::Request& request, std::vector<ipc::Fd> fds);
  void answer_for_stream(const proto::Request& request);
  void define_config(const proto::Request& request);
  void load_config(const proto::Request& request);
  void drop_config(std::uint64_t id);
  void connect(RequestId id, const proto::Connect& request);
  void await_connection(Connector::Attempt attempt, ledger::Charge charge);
  void accept(AcceptRequest request);
  void withdraw_accepts(ListenerId listener);
  void adopt(RequestId id, const proto::Adopt& request, std::vector<ipc::Fd> fds);
  void open_codec(RequestId id);
  Handle open(RequestId id, ledger::Charge charge, std::shared_ptr<Carrier> carrier, Handle carrier_handle = {});
  Handle reserve_slot();
  void close(RequestId id, const proto::Close& request);
  bool give_back(Handle handle);
  [[nodiscard]] std::shared_ptr<const Config> config_of(const proto::Request& request) const;
  Stream& stream(std::uint64_t handle) const;
  Connection& connection(std::uint64_t handle) const;

  // channel_saving.cpp
  [[nodiscard]] std::vector<Connection*> connections() const;
  void save_openings(saved::Channel& into, ConfigSaver& configs, handover::Outgoing& descriptors) const;
  void restore_streams(const saved::Channel& from, const ConfigRestorer& configs, handover::Incoming& descriptors);
  void restore_openings(const saved::Channel& from, const ConfigRestorer& configs, handover::Incoming& descriptors);

  Shared& shared_;
  std::uint64_t serial_ = ++shared_.channels_made;
  ClientId client_;
  Account account_;
  shm::Endpoint endpoint_;
  StreamTable streams_;
  ConfigTable configs_;
  std::list<std::optional<Connector>> connectors_;
  std::unordered_map<Handle, std::shared_ptr<ReturnQueue>> ways_back_;
  std::size_t waiting_accepts_ = 0;
  Clock::time_point next_delay_report_;
  Clock::time_point news_due_ = Clock::time_point::max();
  std::size_t peak_resident_bytes_ = 0;  // Since the heap was last trimmed.
  std::optional<io::Peer> peer_;         // Gone once the client has.
  io::Watch doorbell_watch_;
  io::Timer sweep_timer_;
  std::optional<ExitWatch> exit_watch_;
};

}  // namespace ssl2::worker
