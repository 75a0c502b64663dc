#include "service/worker/takeover.h"

#include <google/protobuf/arena.h>

#include <cstdlib>

#include "service/handover/link.h"
#include "service/worker/handover.h"

namespace ssl2::worker {
namespace {

// What a typical stream takes in the state's file, and on the heap once it is restored.
constexpr std::size_t kEncodedBytesPerStream = 448;
constexpr std::size_t kRestoredBytesPerStream = 1792;

class Takeover {
 public:
  using Obey = std::function<void(const proto::Order&)>;

  Takeover(Shared& shared, ipc::Fd predecessor, Obey obey)
      : shared_(shared), predecessor_(std::move(predecessor)), obey_(std::move(obey)) {}

  void await_commit(int own_link);
  [[noreturn]] void refuse(const std::string& why) const;
  Inheritance resume();

 private:
  struct Prepared {
    explicit Prepared(std::unique_ptr<Channel> made) : channel(std::move(made)), configs(channel->configs()) {}

    std::unique_ptr<Channel> channel;
    ConfigRestorer configs;
  };

  void prepare(const saved::Preparation& changes, handover::Incoming& descriptors);
  ipc::Fd make_room(std::size_t streams);
  void restore(const saved::Worker& state, handover::Incoming& descriptors);

  Shared& shared_;
  handover::StateSocket predecessor_;
  Obey obey_;
  HeapReserve reserve_;
  google::protobuf::Arena arena_;
  std::map<std::uint32_t, ledger::Row> rows_;  // By user.
  std::map<std::uint64_t, Prepared> prepared_;
  std::optional<io::Peer::Resumed> supervisor_;
  handover::Clock::time_point paused_at_;
  std::vector<std::pair<std::shared_ptr<ReturnQueue>, std::vector<ipc::Fd>>> overflowing_;
};

void Takeover::await_commit(int own_link) {
  while (!supervisor_) {
    saved::Step& step = *google::protobuf::Arena::CreateMessage<saved::Step>(&arena_);
    handover::Incoming descriptors = predecessor_.receive(step);
    saved::Step answer;
    saved::Acceptance& acceptance = *answer.mutable_acceptance();
    handover::Outgoing in_exchange;
    ipc::Fd state_file;
    if (step.has_state()) {
      restore(step.state(), descriptors);
      wipe_keys(*step.mutable_state());
      acceptance.set_supervisor(in_exchange.add(own_link));
    } else {
      prepare(step.preparation(), descriptors);
      if (step.preparation().has_expected_streams()) state_file = make_room(step.preparation().expected_streams());
      acceptance.set_state_file(in_exchange.add(state_file.get()));
      arena_.Reset();
    }
    predecessor_.send(answer, in_exchange);
  }
  predecessor_.await_commit();
}

void Takeover::prepare(const saved::Preparation& changes, handover::Incoming& descriptors) {
  for (const std::string& encoded : changes.orders()) {
    proto::Order order;
    if (!order.ParseFromString(encoded)) throw std::runtime_error("an order is malformed");
    obey_(order);
  }
  for (const saved::ChannelPreparation& each : changes.channels()) {
    if (each.has_basis()) {
      const saved::ChannelBasis& basis = each.basis();
      if (!rows_.contains(basis.uid())) {
        rows_.emplace(basis.uid(), ledger::Row::draft(descriptors.take(basis.ledger()), basis.ledger_row()));
      }
      prepared_.try_emplace(each.channel(),
                            std::make_unique<Channel>(shared_, basis, descriptors, rows_.at(basis.uid())));
    }
    prepared_.at(each.channel()).configs.compile(each.configurations());
  }
}

// Takes the page faults of the move while the predecessor still serves. Returns a file for the state.
ipc::Fd Takeover::make_room(std::size_t streams) {
  reserve_.prefault(streams * (kMessageBytesPerStream + kRestoredBytesPerStream));
  return handover::prefaulted_file((streams + 1) * kEncodedBytesPerStream);
}

void Takeover::restore(const saved::Worker& state, handover::Incoming& descriptors) {
  prepare(state.rest(), descriptors);
  std::set<std::uint64_t> alive;
  for (const saved::Channel& each : state.channels()) alive.insert(each.channel());
  std::erase_if(prepared_, [&](const auto& entry) { return !alive.contains(entry.first); });
  shared_.draining = state.draining();
  paused_at_ = handover::restore_time(state.paused_at());
  for (const saved::Listener& each : state.listeners()) {
    const auto entry = shared_.listeners.try_emplace(each.id(), shared_.loop, shared_.overflowing,
                                                     descriptors.take(each.descriptors()));
    for (const ClientId client : each.grants()) entry.first->second.grant(client);
  }
  for (const saved::ReturnQueue& each : state.overflowing()) {
    overflowing_.emplace_back(
        std::make_shared<ReturnQueue>(shared_.loop, shared_.overflowing, descriptors.take(each.writing_end())),
        descriptors.take(each.sockets()));
  }
  for (const saved::Channel& each : state.channels()) {
    const Prepared& prepared = prepared_.at(each.channel());
    prepared.channel->restore(each, prepared.configs, descriptors);
  }
  supervisor_ = handover::restore(state.supervisor(), descriptors);
}

// No destructor may run, since a channel's would write to its client.
void Takeover::refuse(const std::string& why) const {
  try {
    saved::Step step;
    step.set_refusal(why);
    predecessor_.send(step);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it has ended or given up, and the supervisor knows
  }
  std::_Exit(0);
}

Inheritance Takeover::resume() {
  std::vector<std::unique_ptr<Channel>> channels;
  for (auto& [serial, prepared] : std::exchange(prepared_, {})) channels.push_back(std::move(prepared.channel));
  for (const auto& [uid, row] : rows_) row.publish();
  for (auto& [queue, sockets] : overflowing_) {
    for (; !sockets.empty(); sockets.pop_back()) queue->put(sockets.back().get());
  }
  return {std::move(channels), std::move(*supervisor_), paused_at_};
}

}  // namespace

Inheritance take_over(Shared& shared, ipc::Fd predecessor, int own_link,
                      const std::function<void(const proto::Order&)>& obey) noexcept {
  Takeover takeover(shared, std::move(predecessor), obey);
  try {
    takeover.await_commit(own_link);
  } catch (const std::exception& exception) {
    takeover.refuse(exception.what());
  }
  return takeover.resume();
}

}  // namespace ssl2::worker
