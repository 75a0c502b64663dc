#include "service/supervisor/clients.h"

#include <sys/socket.h>

#include <algorithm>

#include "schemas/release.h"
#include "service/failure.h"
#include "service/log.h"
#include "service/supervisor/versions.h"

namespace ssl2::supervisor {
namespace {

// Without this limit any local user could use up the engine's descriptors.
constexpr std::uint64_t kMaxUnattachedPerUser = 32;
constexpr std::size_t kMaxJoinsPerClient = 32;
constexpr std::chrono::seconds kOpenAgainDelay{1};
// How long a new engine gives the VMs of the last one to attach again and pass it their listening sockets.
constexpr std::chrono::seconds kTimeToReturn{3};

std::vector<ipc::Fd> only(ipc::Fd fd) {
  std::vector<ipc::Fd> fds;
  fds.push_back(std::move(fd));
  return fds;
}

}  // namespace

Clients::Clients(io::Loop& loop, WorkerPool& workers, Listeners& listeners, Accounts& accounts, Events events)
    : loop_(loop),
      workers_(workers),
      listeners_(listeners),
      accounts_(accounts),
      events_(std::move(events)),
      open_again_(loop),
      returning_(loop) {
  returning_.start(kTimeToReturn, [this] { retry_joins(); });
}

void Clients::set_rules(std::vector<config::Rule> rules) {
  rules_ = std::move(rules);
  for (Caller* caller : attached()) {
    if (const auto rule = rule_for(caller->credentials(), rules_)) {
      accounts_.set_quotas(caller->uid(), rule->quotas, workers_.size());
    } else {
      log::warning(caller->describe() + " is no longer admitted");
      caller->drop();
      // The caller's link closes only in a later turn of the loop. Its listeners and channels end now, before the
      // reload is answered.
      withdraw(caller->id());
    }
  }
}

void Clients::add(ipc::Fd socket) {
  const std::uint64_t id = ++last_id_;
  Credentials credentials = Credentials::of_peer(socket.get());
  auto caller = make_caller(id, std::move(credentials), {ipc::Link(std::move(socket)), false});
  if (!caller->credentials().is_operator() && count(caller->uid(), false) >= kMaxUnattachedPerUser) return;
  if (paused_) caller->pause();
  callers_.emplace(id, std::move(caller));
}

std::shared_ptr<Caller> Clients::make_caller(std::uint64_t id, Credentials credentials, io::Peer::Resumed link) {
  return std::make_shared<Caller>(loop_, id, std::move(credentials), std::move(link),
                                  std::bind_front(&Clients::on_request, this), [this, id] { remove(id); });
}

void Clients::pause() {
  paused_ = true;
  for (const auto& [id, caller] : callers_) caller->pause();
}

void Clients::resume() {
  paused_ = false;
  for (const auto& [id, caller] : callers_) caller->resume();
}

Reply Clients::reply_to(std::uint64_t id, std::uint64_t request) const {
  return {callers_.contains(id) ? callers_.at(id) : nullptr, request};
}

void Clients::open_channels() {
  try {
    for (Worker* worker : workers_.in_state(Worker::State::kServing)) {
      for (Caller* caller : attached()) {
        if (!channels_.contains({caller->id(), worker->id})) open_channel(*caller, *worker);
      }
    }
    listeners_.grant_missed();
  } catch (const std::exception& error) {
    log::warning(std::string("cannot open a channel yet: ") + error.what());
    open_channels_later();
  }
}

void Clients::open_channels_later() {
  if (!open_again_.running()) open_again_.start(kOpenAgainDelay, [this] { open_channels(); });
}

void Clients::on_channel_ended(std::uint64_t id, const Worker& worker) {
  if (channels_.erase({id, worker.id}) > 0) open_channels_later();
}

void Clients::on_grant_missed(const proto::GrantListener& order, const Worker& worker) {
  listeners_.note_missed(worker, order);
  open_channels_later();
}

void Clients::forget(const Worker& worker) {
  std::erase_if(channels_, [&](const auto& channel) { return channel.second == worker.id; });
}

void Clients::release_all() {
  for (const auto& [id, caller] : std::exchange(callers_, {})) listeners_.close_all(id);
}

std::vector<Caller*> Clients::attached() const {
  std::vector<Caller*> found;
  for (const auto& [id, caller] : callers_) {
    if (caller->attached()) found.push_back(caller.get());
  }
  return found;
}

std::uint32_t Clients::channel_count(std::uint64_t id) const {
  return static_cast<std::uint32_t>(std::distance(channels_.lower_bound({id, 0}), channels_.lower_bound({id + 1, 0})));
}

std::string Clients::objection_to(const Worker& worker) const {
  const Versions versions{worker.ready.release(), worker.ready.oldest_protocol(), worker.ready.newest_protocol()};
  for (const Caller* caller : attached()) {
    const std::string conflict = version_conflict(caller->attach(), versions);
    if (!conflict.empty()) return caller->describe() + " could not use them: " + conflict;
  }
  return {};
}

void Clients::on_request(Caller& caller, const proto::Request& request, std::vector<ipc::Fd>& fds, const Reply& reply) {
  if (request.has_admin()) return events_.admin(caller, request.admin(), reply);
  if (request.has_attach() && !caller.attached()) return attach(caller, request.attach(), reply);
  if (!caller.attached()) throw Failure(proto::Error::BAD_REQUEST, "the first request must be to attach");
  switch (request.body_case()) {
    case proto::Request::kListen:
      if (fds.empty()) return listen_when_free(caller, request.listen(), reply);
      listen(caller, request.listen(), std::move(fds.front()), reply);
      return retry_joins();
    case proto::Request::kCloseListener:
      return listeners_.close_port(caller.id(), request.close_listener().listener(), [reply] { reply.send(); });
    default:
      throw Failure(proto::Error::BAD_REQUEST, "the supervisor does not take this request");
  }
}

void Clients::attach(Caller& caller, const proto::Attach& attach, const Reply& reply) {
  const config::Quotas quotas = rule_of(caller).quotas;
  if (count(caller.uid(), true) >= quotas.vms) ledger::throw_quota_reached("vms", quotas.vms);
  if (const std::string conflict = version_conflict(attach, Versions::own()); !conflict.empty()) {
    throw Failure(proto::Error::VERSION, conflict);
  }
  accounts_.set_quotas(caller.uid(), quotas, workers_.size());
  caller.mark_attached(attach);
  events_.attached(caller);
  log::info(caller.describe() + " attached");
  proto::Event event;
  proto::Attached& attached = *event.mutable_attached();
  attached.set_protocol(std::min(attach.newest_protocol(), kNewestProtocol));
  attached.set_release(kRelease);
  attached.set_workers(static_cast<std::uint32_t>(workers_.in_state(Worker::State::kServing).size()));
  reply.send(std::move(event));
  open_channels();
}

// A VM that restarts at once must not find its port still held by a worker.
void Clients::listen_when_free(Caller& caller, const proto::Listen& request, const Reply& reply) {
  try {
    return listen(caller, request, {}, reply);
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::address_in_use) throw;
    if (request.shared() && returning_.running() && joins_.count(caller.id()) < kMaxJoinsPerClient) {
      joins_.emplace(caller.id(), std::pair(request, reply));
      return;
    }
    if (!listeners_.is_closing(request.address().port())) throw;
  }
  workers_.ask_all({}, [this, id = caller.id(), request, reply] {
    try {
      if (callers_.contains(id)) listen(*callers_.at(id), request, {}, reply);
    } catch (const std::exception& error) {
      reply.fail(error_from(error));
    }
  });
}

void Clients::retry_joins() {
  for (const auto& [id, join] : std::exchange(joins_, {})) {
    try {
      if (callers_.contains(id)) listen_when_free(*callers_.at(id), join.first, join.second);
    } catch (const std::exception& error) {
      join.second.fail(error_from(error));
    }
  }
}

void Clients::listen(Caller& caller, const proto::Listen& listen, ipc::Fd earlier, const Reply& reply) {
  const config::Rule rule = rule_of(caller);
  check_port(rule, caller.uid(), listen.address().port());
  const std::uint64_t quota = rule.quotas.listeners;
  if (listeners_.held_by(caller.uid()) >= quota) ledger::throw_quota_reached("listeners", quota);
  proto::Event event;
  auto [listening, copy] = listeners_.open(caller.id(), caller.uid(), listen, std::move(earlier));
  *event.mutable_listening() = std::move(listening);
  reply.send(std::move(event), only(std::move(copy)));
}

void Clients::open_channel(Caller& caller, Worker& worker) {
  auto [workers_end, callers_end] = ipc::socket_pair(SOCK_STREAM);
  std::vector<ipc::Fd> for_worker = only(std::move(workers_end));
  for_worker.push_back(ipc::duplicate(accounts_.ledgers().at(caller.uid()).fd()));
  listeners_.grant_all(caller.id(), worker);
  proto::Order order;
  order.mutable_add_client()->set_client(caller.id());
  order.mutable_add_client()->set_uid(caller.uid());
  *order.mutable_add_client()->mutable_attach() = caller.attach();
  order.mutable_add_client()->set_ledger_row(worker.ledger_row);
  if (caller.attach().has_spare_address_space()) {
    order.mutable_add_client()->set_max_segment_bytes(caller.attach().spare_address_space() / workers_.size());
  }
  worker.tell(order, std::move(for_worker));
  proto::Event event;
  event.mutable_channel_offer();
  caller.send(event, only(std::move(callers_end)));
  channels_.emplace(caller.id(), worker.id);
}

void Clients::remove(std::uint64_t id) {
  const std::shared_ptr<Caller> caller = callers_.extract(id).mapped();
  if (!caller->attached()) return;
  log::info(caller->describe() + " detached");
  withdraw(id);
  events_.detached(*caller);
}

// Ends a client's listeners and channels. It may be done twice.
void Clients::withdraw(std::uint64_t id) {
  listeners_.close_all(id);
  std::erase_if(channels_, [&](const auto& channel) { return channel.first == id; });
  proto::Order order;
  order.set_remove_client(id);
  for (Worker* worker : workers_.working()) worker->tell(order);
}

config::Rule Clients::rule_of(const Caller& caller) const {
  if (auto rule = rule_for(caller.credentials(), rules_)) return std::move(*rule);
  throw Failure(proto::Error::DENIED,
                "the engine's configuration does not admit user " + config::user_name(caller.uid()));
}

std::uint64_t Clients::count(uid_t uid, bool attached) const {
  return static_cast<std::uint64_t>(std::ranges::count_if(
      callers_, [&](const auto& entry) { return entry.second->uid() == uid && entry.second->attached() == attached; }));
}

}  // namespace ssl2::supervisor
