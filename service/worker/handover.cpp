#include "service/worker/handover.h"

#include <google/protobuf/arena.h>
#include <sys/socket.h>

#include "service/handover/link.h"

namespace ssl2::worker {
namespace {

// A client that defines configurations all the time must not put the handover off for ever.
constexpr int kMaxPreparations = 5;
// How long a successor that has stalled can keep this worker from serving.
constexpr std::chrono::seconds kSuccessorTimeout{3};
constexpr std::chrono::microseconds kSuccessorTimeoutPerDescriptor{50};

}  // namespace

void wipe_keys(saved::Worker& state) {
  for (saved::Channel& channel : *state.mutable_channels()) {
    for (saved::Connection& connection : *channel.mutable_connections()) {
      if (connection.has_session()) record::wipe(*connection.mutable_session());
    }
  }
}

Handover::Handover(Shared& shared, std::vector<std::unique_ptr<Channel>>& channels, ipc::Fd successor)
    : shared_(shared),
      channels_(channels),
      successor_(std::move(successor)),
      answer_(shared.loop, successor_.fd(), [this] { due_ = true; }) {}

bool Handover::prepare() {
  due_ = false;
  if (preparations_ > 0) {
    successor_.set_deadline(handover::Clock::now() + kSuccessorTimeout);
    auto [acceptance, received] = receive_acceptance();
    if (acceptance.state_file() != 0) state_file_ = received.take(acceptance.state_file());
  }
  if (preparations_ == kMaxPreparations) return true;
  for (const auto& channel : channels_) channel->save_configs(configs_[channel->serial()]);
  saved::Step step;
  handover::Outgoing descriptors;
  if (!add_changes(*step.mutable_preparation(), descriptors) && preparations_ > 0) return true;
  const bool is_first = preparations_++ == 0;
  if (is_first) step.mutable_preparation()->set_expected_streams(stream_count());
  successor_.set_deadline(handover::Clock::now() + kSuccessorTimeout);
  successor_.send(step, descriptors);
  if (is_first) reserve_.prefault(stream_count() * kMessageBytesPerStream);
  answer_.await_readable();
  return false;
}

std::size_t Handover::stream_count() const {
  std::size_t count = 0;
  for (const auto& channel : channels_) count += channel->stream_count();
  return count;
}

bool Handover::add_changes(saved::Preparation& into, handover::Outgoing& descriptors) {
  for (const auto& [kind, order] : shared_.settings_orders) {
    if (std::exchange(sent_orders_[kind], order) != order) into.add_orders(*order);
  }
  for (const auto& channel : channels_) {
    saved::ChannelPreparation changes;
    changes.set_channel(channel->serial());
    *changes.mutable_configurations() = configs_[channel->serial()].take_changes();
    if (sent_channels_.insert(channel->serial()).second) *changes.mutable_basis() = channel->save_basis(descriptors);
    if (changes.has_basis() || changes.configurations().ByteSizeLong() > 0) *into.add_channels() = std::move(changes);
  }
  return into.orders_size() + into.channels_size() > 0;
}

ipc::Fd Handover::commit(const io::Peer& supervisor, handover::Clock::time_point paused_at) {
  google::protobuf::Arena arena;
  saved::Step& step = *google::protobuf::Arena::CreateMessage<saved::Step>(&arena);
  const std::unique_ptr<saved::Worker, decltype([](saved::Worker* used) { wipe_keys(*used); })> state(
      step.mutable_state());
  handover::Outgoing descriptors;
  *state->mutable_supervisor() = handover::save(supervisor, descriptors);
  state->set_paused_at(handover::save_time(paused_at));
  save(*state, descriptors);
  successor_.set_deadline(handover::Clock::now() + kSuccessorTimeout +
                          kSuccessorTimeoutPerDescriptor * descriptors.all().size());
  successor_.send(step, descriptors, std::move(state_file_));
  auto [acceptance, received] = receive_acceptance();
  ipc::Fd link = received.take(acceptance.supervisor());
  successor_.send_commit();
  return link;
}

void Handover::save(saved::Worker& into, handover::Outgoing& descriptors) {
  into.set_draining(shared_.draining);
  save_listeners(into, descriptors);
  for (const auto& channel : channels_) {
    saved::Channel& added = *into.add_channels();
    channel->save(added, configs_[channel->serial()], descriptors);
    if (!channel->has_handshakes()) continue;
    const auto& link = handshake_links_[channel.get()] = ipc::socket_pair(SOCK_STREAM);
    added.set_handshakes(descriptors.add(link.second.get()));
  }
  add_changes(*into.mutable_rest(), descriptors);
  // The savers may hold the last charges of channels that have ended. Those must be released now, since the ledger row
  // belongs to the successor after the commit.
  configs_.clear();
}

void Handover::save_listeners(saved::Worker& into, handover::Outgoing& descriptors) const {
  for (const auto& [id, listener] : shared_.listeners) {
    saved::Listener& added = *into.add_listeners();
    added.set_id(id);
    for (const int fd : listener.descriptors()) added.add_descriptors(descriptors.add(fd));
    added.mutable_grants()->Add(listener.grants().begin(), listener.grants().end());
  }
  for (const std::shared_ptr<ReturnQueue>& queue : shared_.overflowing) {
    saved::ReturnQueue& added = *into.add_overflowing();
    added.set_writing_end(descriptors.add(queue->fd()));
    for (const ipc::Fd& socket : queue->waiting()) added.add_sockets(descriptors.add(socket.get()));
  }
}

std::pair<saved::Acceptance, handover::Incoming> Handover::receive_acceptance() {
  saved::Step step;
  handover::Incoming descriptors = successor_.receive(step);
  if (!step.has_acceptance()) throw std::runtime_error("the new worker cannot take its state: " + step.refusal());
  return {step.acceptance(), std::move(descriptors)};
}

std::vector<std::unique_ptr<RetainedHandshakes>> Handover::let_go() noexcept {
  for (const auto& channel : channels_) channel->give_up();
  std::vector<std::unique_ptr<RetainedHandshakes>> retained;
  for (auto& [channel, link] : handshake_links_) retained.push_back(channel->retain_handshakes(std::move(link.first)));
  shared_.listeners.clear();
  channels_.clear();
  shared_.overflowing.clear();
  return retained;
}

}  // namespace ssl2::worker
