#include "service/worker/worker.h"

#include <sched.h>

#include <algorithm>

#include "schemas/release.h"
#include "service/failure.h"
#include "service/log.h"
#include "service/worker/handover.h"
#include "service/worker/reports.h"
#include "service/worker/takeover.h"
#include "shm/spinner.h"

namespace ssl2::worker {
namespace {

void refuse_channel(ipc::Fd control, const proto::Error& error) {
  proto::Event event;
  *event.mutable_error() = error;
  ipc::Link link(std::move(control));
  link.queue(event.SerializeAsString());
  link.flush();
}

class Worker {
 public:
  explicit Worker(ipc::Fd supervisor);
  void run();

 private:
  void talk_to(io::Peer::Resumed supervisor);
  void on_frame(ipc::Frame frame);
  void obey(const proto::Order& order, std::vector<ipc::Fd> fds, proto::Report& report);
  void add_client(const proto::AddClient& order, std::vector<ipc::Fd> fds);
  void grant(const proto::GrantListener& order, std::vector<ipc::Fd> fds);
  void revoke(const proto::RevokeListener& order);
  void drain();
  void tune(const proto::Tuning& order);
  void apply_settings(const proto::Order& order);
  void start_handover(std::vector<ipc::Fd> fds);
  void continue_handover();
  void take_over_predecessor();

  bool serve_round();
  bool serve_one(Weight weight, std::size_t& rotation);
  void sleep();
  [[nodiscard]] bool drained() const;

  Shared shared_;
  std::optional<io::Peer> supervisor_;
  std::vector<std::unique_ptr<Channel>> channels_;
  std::optional<Handover> handover_;
  std::vector<std::unique_ptr<RetainedHandshakes>> retained_;
  ipc::Fd predecessor_;  // Until take_over_predecessor().
  shm::Spinner spinner_;
  std::size_t heavy_rotation_ = 0;
  std::size_t handshake_rotation_ = 0;
};

Worker::Worker(ipc::Fd supervisor) {
  talk_to({ipc::Link(std::move(supervisor)), false});
  shared_.catch_up_with_supervisor = [this] { supervisor_->receive_now(); };
  shared_.report_end = [this](ClientId client) { supervisor_->send(end_report(client)); };
  supervisor_->send(ready_report());
}

void Worker::talk_to(io::Peer::Resumed supervisor) {
  supervisor_.emplace(
      shared_.loop, std::move(supervisor), [this](ipc::Frame frame) { on_frame(std::move(frame)); },
      [this] { shared_.loop.stop(); });
}

void Worker::run() {
  while (!shared_.loop.stopped() && !drained()) {
    if (predecessor_) take_over_predecessor();
    if (handover_ && handover_->due()) continue_handover();
    const bool had_events = shared_.loop.poll();
    if (serve_round() || had_events) {
      spinner_.found_work();
      continue;
    }
    std::ranges::for_each(channels_, &Channel::flush_notifications);
    if (!shared_.wake_policy.defers() && spinner_.should_poll_again()) {
      ::sched_yield();
    } else {
      sleep();
    }
  }
  supervisor_->send(usage_report(channels_));
}

// Each round serves the light streams first, and then only one heavy turn and one handshake step. Channels take those
// in rotation, so that a client's share does not grow with its number of connections.
bool Worker::serve_round() {
  bool worked = false;
  for (const auto& channel : channels_) worked = channel->serve(Weight::light) || worked;
  worked = serve_one(Weight::heavy, heavy_rotation_) || worked;
  worked = serve_one(Weight::handshake, handshake_rotation_) || worked;
  std::erase_if(channels_, [this](const auto& channel) {
    if (channel->finished()) supervisor_->send(usage_report({&channel, 1}));
    return channel->finished();
  });
  return worked;
}

bool Worker::serve_one(Weight weight, std::size_t& rotation) {
  for (std::size_t tried = 0; tried < channels_.size(); ++tried) {
    if (channels_[++rotation % channels_.size()]->serve(weight)) {
      shared_.wake_policy.took_long_turn();
      return true;
    }
  }
  return false;
}

void Worker::sleep() {
  if (drained() || predecessor_ || (handover_ && handover_->due())) return;
  if (std::ranges::all_of(channels_, &Channel::prepare_to_sleep)) {
    const auto asleep_since = std::chrono::steady_clock::now();
    shared_.loop.wait_one();
    shared_.wake_policy.woke_after(std::chrono::steady_clock::now() - asleep_since);
  }
  std::ranges::for_each(channels_, &Channel::cancel_sleep);
}

bool Worker::drained() const {
  return shared_.draining && shared_.overflowing.empty() &&
         std::ranges::none_of(channels_, &Channel::has_connections) &&
         std::ranges::all_of(retained_, &RetainedHandshakes::finished);
}

void Worker::on_frame(ipc::Frame frame) {
  proto::Order order;
  if (!order.ParseFromString(frame.payload)) return supervisor_->drop();
  proto::Report report;
  try {
    obey(order, std::move(frame.fds), report);
  } catch (const std::exception& exception) {
    log::error(std::string("a worker could not carry out an order: ") + exception.what());
  }
  report.set_id(order.id());
  if (order.id() != 0) supervisor_->send(report);
}

void Worker::obey(const proto::Order& order, std::vector<ipc::Fd> fds, proto::Report& report) {
  switch (order.body_case()) {
    case proto::Order::kAddClient:
      return add_client(order.add_client(), std::move(fds));
    case proto::Order::kRemoveClient:
      for (const auto& channel : channels_) {
        if (channel->client() == order.remove_client()) channel->dismiss();
      }
      break;
    case proto::Order::kTicketKeys:
    case proto::Order::kIdentities:
    case proto::Order::kTuning:
      return apply_settings(order);
    case proto::Order::kReportUsage:
      report = usage_report(channels_);
      *report.mutable_usage()->mutable_certificates() =
          shared_.certificates.take_changes(order.report_usage().lacks_certificates());
      break;
    case proto::Order::kListConnections:
      report = connections_report(channels_, order.list_connections());
      break;
    case proto::Order::kGrantListener:
      return grant(order.grant_listener(), std::move(fds));
    case proto::Order::kRevokeListener:
      return revoke(order.revoke_listener());
    case proto::Order::kDrain:
      return drain();
    case proto::Order::kHandOver:
      return start_handover(std::move(fds));
    case proto::Order::kTakeOver:
      if (fds.empty()) return shared_.loop.stop();
      predecessor_ = std::move(fds.front());
      break;
    default:
      break;
  }
}

// If this fails, the supervisor opens another channel for the client later.
void Worker::add_client(const proto::AddClient& order, std::vector<ipc::Fd> fds) {
  try {
    if (fds.size() < 2) throw Failure(posix_error(EMFILE, "attaching a client"));
    // After an upgrade, the supervisor that admitted the client may be older than this worker.
    if (order.attach().newest_protocol() < kOldestProtocol) {
      throw Failure(proto::Error::VERSION, "the client's protocol is too old for this worker");
    }
    channels_.push_back(std::make_unique<Channel>(shared_, order, ipc::duplicate(fds[0].get()), fds[1]));
  } catch (const std::exception& exception) {
    if (!fds.empty()) refuse_channel(std::move(fds[0]), error_from(exception));
    shared_.report_end(order.client());
    throw;
  }
}

// If it fails, the supervisor gives the order again later.
void Worker::grant(const proto::GrantListener& order, std::vector<ipc::Fd> fds) {
  try {
    if (fds.size() < 3) throw Failure(posix_error(EMFILE, "taking a listener"));
    const auto entry =
        shared_.listeners.try_emplace(order.listener(), shared_.loop, shared_.overflowing, std::move(fds));
    entry.first->second.grant(order.client());
  } catch (...) {
    supervisor_->send(missed_report(order));
    throw;
  }
}

void Worker::revoke(const proto::RevokeListener& order) {
  const auto found = shared_.listeners.find(order.listener());
  if (found == shared_.listeners.end()) return;
  found->second.revoke(order.client(), make_error(proto::Error::CLOSED, "the listener is closed"));
  if (found->second.grants().empty()) shared_.listeners.erase(found);
}

void Worker::apply_settings(const proto::Order& order) {
  if (order.has_ticket_keys()) shared_.keyring.set_ticket_keys(order.ticket_keys());
  if (order.has_identities()) shared_.keyring.set_identities(order.identities());
  if (order.has_tuning()) tune(order.tuning());
  shared_.settings_orders[order.body_case()] = std::make_shared<const std::string>(order.SerializeAsString());
}

void Worker::tune(const proto::Tuning& order) {
  const std::chrono::microseconds spin(order.spin_microseconds());
  spinner_.set_limit(order.has_spin_microseconds() ? spin : shm::Spinner::kDefaultLimit);
  shared_.close_stall = std::chrono::seconds(order.close_stall_seconds());
  shared_.embedded = order.embedded();
  log::set_level(order.log_errors_only() ? log::Level::kError : log::Level::kWarning);
}

void Worker::drain() {
  shared_.draining = true;
  std::ranges::for_each(channels_, &Channel::announce_drain);
  for (auto& [id, listener] : shared_.listeners) {
    for (const ClientId client : listener.grants()) {
      listener.fail_accepts(client, make_error(proto::Error::DRAINING, "this worker is draining"));
    }
  }
}

void Worker::start_handover(std::vector<ipc::Fd> fds) {
  try {
    if (fds.empty()) throw Failure(posix_error(EMFILE, "reaching the new worker"));
    handover_.emplace(shared_, channels_, std::move(fds.front()));
  } catch (const std::exception& exception) {
    supervisor_->send(not_moved_report(exception.what()));
  }
}

void Worker::continue_handover() {
  const auto paused_at = std::chrono::steady_clock::now();
  ipc::Fd next_link;
  try {
    if (!handover_->prepare()) return;
    std::ranges::for_each(channels_, &Channel::flush_notifications);
    supervisor_->send(usage_report(channels_));
    next_link = handover_->commit(*supervisor_, paused_at);
  } catch (const std::exception& exception) {
    handover_.reset();
    return supervisor_->send(not_moved_report(exception.what()));
  }
  supervisor_.reset();
  retained_ = handover_->let_go();
  handover_.reset();
  shared_.draining = true;
  talk_to({ipc::Link(std::move(next_link)), false});
  supervisor_->send(moved_report());
}

void Worker::take_over_predecessor() {
  const auto apply = [this](const proto::Order& order) { apply_settings(order); };
  Inheritance inheritance = take_over(shared_, std::move(predecessor_), supervisor_->fd(), apply);
  channels_ = std::move(inheritance.channels);
  talk_to(std::move(inheritance.supervisor));
  supervisor_->send(moved_report());
  std::ranges::for_each(channels_, &Channel::resume);
  supervisor_->send(pause_report(inheritance.paused_at));
}

}  // namespace

int run(ipc::Fd supervisor) {
  Worker(std::move(supervisor)).run();
  return 0;
}

}  // namespace ssl2::worker
