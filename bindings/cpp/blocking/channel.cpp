#include "bindings/cpp/blocking/channel.h"

#include "bindings/cpp/blocking/errors.h"
#include "schemas/release.h"

namespace ssl2::blocking {
namespace {

constexpr std::chrono::seconds kSweepInterval{1};
// The most configurations that stay loaded on a worker. Each counts against the user's quota in the engine.
constexpr std::size_t kMaxConfigs = 16;
// The most streams that are woken before the control socket is polled again.
constexpr int kWakesPerTurn = 1024;

// The worker stores the error of a refused configuration under the configuration's id, though a reload or a freed quota
// may have cured it. DRAINING is not among them: that reply can come from inside post(), under the lock.
bool may_be_refused_config(const proto::Event& event) {
  const proto::Error::Kind kind = event.error().kind();
  return event.has_error() && (kind == proto::Error::OPTION || kind == proto::Error::QUOTA ||
                               kind == proto::Error::DENIED || kind == proto::Error::INTERNAL);
}

}  // namespace

Channel::Channel(ipc::Fd socket, std::function<void()> on_ready)
    : control_(std::move(socket)), on_ready_(std::move(on_ready)), thread_([this] { run(); }) {}

void Channel::stop() {
  fail("the engine is no longer attached");
  if (thread_.joinable()) thread_.join();
}

void Channel::fail(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (!failed_.exchange(true)) failure_ = reason;
  control_.wake();
}

void Channel::post(proto::Request request, const std::string& config, ReplyHandler on_reply) {
  const std::scoped_lock lock(configs_mutex_);
  if (const auto known = std::ranges::find(configs_, config, &Config::encoded); known != configs_.end()) {
    configs_.splice(configs_.begin(), configs_, known);
  } else {
    configs_.push_front({config, ++last_config_id_});
    request.set_config(config);
  }
  if (configs_.size() > kMaxConfigs) drop_config(configs_.back().id);
  const std::uint64_t id = configs_.front().id;
  request.set_config_id(id);
  post(std::move(request), [this, id, on_reply = std::move(on_reply)](const proto::Event& event) {
    if (may_be_refused_config(event)) {
      const std::scoped_lock refused(configs_mutex_);
      drop_config(id);
    }
    on_reply(event);
  });
}

void Channel::drop_config(std::uint64_t id) {
  if (std::erase_if(configs_, [&](const Config& config) { return config.id == id; }) == 0) return;
  proto::Request drop;
  drop.mutable_drop_config()->set_config_id(id);
  post(drop);
}

void Channel::notice_leases() {
  if (!endpoint_->pool.claim_sweeps()) return;
  sweeps_wanted_ = true;
  control_.wake();
}

std::shared_ptr<Stream> Channel::stream(std::uint64_t handle) {
  std::shared_ptr<Stream> found = stream_in(shm::Slot{static_cast<std::uint32_t>(handle)});
  return found && found->handle == handle ? found : nullptr;
}

std::shared_ptr<Stream> Channel::stream_in(shm::Slot slot) {
  const std::scoped_lock lock(mutex_);
  const auto found = streams_.find(slot);
  return found == streams_.end() ? nullptr : found->second;
}

void Channel::close(const std::shared_ptr<Stream>& stream, proto::Close::Manner manner, ReplyHandler on_reply) {
  const Error closed(Error::Code::closed, "the connection is closed");
  stream->receiver.abandon(closed);
  proto::Request request;
  request.mutable_close()->set_handle(stream->handle);
  request.mutable_close()->set_position(stream->sender.end(closed));
  request.mutable_close()->set_manner(manner);
  post(request, [this, stream, on_reply = std::move(on_reply)](const proto::Event& event) {
    // An error here means that the channel has ended, and the engine may still be sending from the ring.
    if (!event.has_error()) stream->sender.return_storage();
    std::unique_lock lock(mutex_);
    streams_.erase(client::slot_of(*endpoint_, stream->handle));
    lock.unlock();
    if (on_reply) on_reply(event);
  });
}

void Channel::run() {
  try {
    while (!failed_ && turn()) {
    }
    fail("the engine's worker is gone");
  } catch (const std::exception& error) {
    fail(std::string("the channel to the engine's worker failed: ") + error.what());
  }
  finish();
}

bool Channel::turn() {
  const auto observer = [this](const proto::Event& event, std::vector<ipc::Fd>& fds) { observe(event, fds); };
  if (!endpoint_) return control_.serve(-1, -1, observer);

  const int until_sweep = next_sweep_ ? static_cast<int>(next_sweep_->left()->count()) : -1;
  const int timeout_ms = endpoint_->ready_in.prepare_to_sleep() ? until_sweep : 0;
  const bool open = control_.serve(endpoint_->doorbell.fd(), timeout_ms, observer);
  endpoint_->ready_in.cancel_sleep();
  wake_callers();
  sweep();
  // The doorbell closes along with the control socket, which may still hold the worker's last events.
  static_cast<void>(endpoint_->doorbell.drain());
  return open;
}

void Channel::wake_callers() {
  for (int count = 0; count < kWakesPerTurn; ++count) {
    const std::optional<shm::Slot> slot = endpoint_->ready_in.pop();
    if (!slot) return;
    if (const std::shared_ptr<Stream> ready = stream_in(*slot)) {
      ready->receiver.wake();
      ready->sender.wake();
    }
  }
}

void Channel::observe(const proto::Event& event, std::vector<ipc::Fd>& fds) {
  if (event.has_channel_ready()) map(event.channel_ready(), fds);
  if (event.has_draining() || event.error().kind() == proto::Error::DRAINING) phase_ = Phase::draining;
  if (event.has_opened()) add_stream(event.opened().handle());
  if (event.has_read_ended()) {
    const proto::ReadEnded& body = event.read_ended();
    const auto error = body.has_error() ? std::optional(to_error(body.error())) : std::nullopt;
    if (const auto ended = stream(body.handle())) ended->receiver.end(error);
  }
  if (event.has_write_failed()) {
    const proto::WriteFailed& body = event.write_failed();
    if (const auto failed = stream(body.handle())) failed->sender.end(to_error(body.error()));
  }
}

void Channel::map(const proto::ChannelReady& ready, std::vector<ipc::Fd>& fds) {
  if (endpoint_) throw shm::Violation("a second segment came");
  if (ready.protocol() < kOldestProtocol || ready.protocol() > kNewestProtocol) {
    throw shm::Violation("it speaks an unknown protocol version");
  }
  if (fds.size() != 2) throw system_failure(EMFILE, "its segment did not arrive");
  endpoint_ = client::map_channel({ready.slots(), ready.budget_bytes()}, fds[0], std::move(fds[1]));
  phase_ = Phase::ready;
  on_ready_();
}

void Channel::add_stream(std::uint64_t handle) {
  if (!endpoint_) throw shm::Violation("a connection came before the segment");
  const shm::Slot slot = client::slot_of(*endpoint_, handle);
  const std::scoped_lock lock(mutex_);
  if (!streams_.emplace(slot, std::make_shared<Stream>(endpoint_, slot, handle)).second) {
    throw shm::Violation("a connection was given a slot that is in use");
  }
}

void Channel::sweep() {
  if (next_sweep_ && next_sweep_->left()->count() == 0) {
    for (const shm::Slot slot : endpoint_->pool.holders()) {
      if (const std::shared_ptr<Stream> holder = stream_in(slot)) holder->sender.sweep();
    }
    while (endpoint_->pool.punch_some()) {
    }
    next_sweep_.reset();
    if (endpoint_->pool.end_sweep()) next_sweep_.emplace(kSweepInterval);
  }
  const bool wanted = sweeps_wanted_.exchange(false) || endpoint_->pool.claim_sweeps();
  if (wanted && !next_sweep_) next_sweep_.emplace(kSweepInterval);
}

void Channel::finish() {
  phase_ = Phase::ended;
  std::unique_lock lock(mutex_);
  const auto streams = std::exchange(streams_, {});
  const Error lost(Error::Code::closed, failure_);
  lock.unlock();
  for (const auto& [slot, orphan] : streams) {
    orphan->sender.end(lost);
    orphan->receiver.end(lost);
  }
  control_.end(lost.what());
}

}  // namespace ssl2::blocking
