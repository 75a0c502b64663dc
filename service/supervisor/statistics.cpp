#include "service/supervisor/statistics.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>

#include "schemas/release.h"
#include "service/failure.h"
#include "service/report/prometheus.h"
#include "service/report/sums.h"

namespace ssl2::supervisor {
namespace {

using std::chrono::milliseconds;

// A worker that is stuck must not hide the state of the others.
constexpr std::chrono::seconds kSurveyTimeout{5};
// Without this limit a VM could fill the supervisor's memory with waiting requests.
constexpr std::size_t kMaxWaitingPerRequester = 1024;

template <typename Map>
typename Map::mapped_type value_at(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found == map.end() ? typename Map::mapped_type() : found->second;
}

// For a listening socket, the kernel puts the length of its queue in this field.
std::uint32_t backlog_of(const ipc::Fd& socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  return ::getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &size) == 0 ? info.tcpi_unacked : 0;
}

proto::ListenerStatus describe_listener(const Listeners::Listener& listener) {
  proto::ListenerStatus status;
  *status.mutable_address() = listener.address;
  status.set_user(config::user_name(listener.uid));
  status.set_shared(listener.shared);
  for (const std::uint64_t client : listener.clients) status.add_vms(client);
  status.set_waiting(backlog_of(listener.socket));
  return status;
}

}  // namespace

Statistics::Statistics(io::Loop& loop, WorkerPool& workers, const Clients& clients, const Listeners& listeners,
                       const Accounts& accounts, const Secrets& secrets)
    : workers_(workers),
      clients_(clients),
      listeners_(listeners),
      accounts_(accounts),
      secrets_(secrets),
      survey_end_(loop) {}

void Statistics::refresh(std::uint64_t requester, io::Callback done) {
  if (next_survey_.count(requester) >= kMaxWaitingPerRequester)
    throw Failure(posix_error(EAGAIN, "too many questions wait"));
  next_survey_.emplace(requester, std::move(done));
  if (!survey_end_.running()) start_survey();
}

// A worker that missed an earlier survey is neither asked again nor waited for, until it has answered that one.
void Statistics::start_survey() {
  this_survey_ = std::exchange(next_survey_, {});
  bool asked = false;
  for (Worker* worker : workers_.working()) {
    if (std::exchange(by_worker_[worker->id].owes_report, true)) continue;
    ask(*worker);
    asked = true;
  }
  survey_end_.start(asked ? milliseconds(kSurveyTimeout) : milliseconds(0), [this] { end_survey(); });
}

void Statistics::ask(Worker& worker) {
  proto::Order order;
  order.mutable_report_usage()->set_lacks_certificates(!std::exchange(by_worker_[worker.id].has_certificates, true));
  worker.ask(order, [this, &worker](const proto::Report& report) { on_report(worker, report); });
}

void Statistics::on_report(Worker& worker, const proto::Report& report) {
  record(worker, report.usage());
  certificates_.record(worker.id, report.usage().certificates());
  if (report.usage().certificates().more()) return ask(worker);
  WorkerRecord& known = by_worker_[worker.id];
  known.latest = report.usage();
  known.latest.clear_certificates();
  known.owes_report = false;
  known.late = false;
  const auto awaited = [](const auto& entry) { return entry.second.owes_report && !entry.second.late; };
  if (survey_end_.running() && std::ranges::none_of(by_worker_, awaited)) end_survey();
}

void Statistics::end_survey() {
  survey_end_.cancel();
  forget_closed_listeners();
  for (auto& [id, known] : by_worker_) known.late = known.owes_report;
  for (const auto& [requester, done] : std::exchange(this_survey_, {})) done();
  if (!next_survey_.empty() && !survey_end_.running()) start_survey();
}

void Statistics::record(const Worker& worker, const proto::WorkerUsage& usage) {
  for (const proto::ChannelUsage& channel : usage.channels()) {
    report::add(by_worker_[worker.id].counters, channel.counters());
    report::add(by_user_[channel.uid()], channel.counters());
    const bool is_present = clients_.is_present(channel.client());
    if (is_present) report::add(by_vm_[channel.client()], channel.counters());
    for (const proto::ListenerUsage& part : channel.listeners()) {
      if (!listeners_.all().contains(part.listener())) continue;
      report::add(by_listener_[part.listener()][kAllVms], part.counters());
      if (is_present) report::add(by_listener_[part.listener()][channel.client()], part.counters());
    }
  }
}

void Statistics::forget_worker(std::uint64_t id) {
  by_worker_.erase(id);
  certificates_.forget_worker(id);
}

void Statistics::forget_vm(std::uint64_t id) {
  by_vm_.erase(id);
  forget_closed_listeners();
  for (auto& [listener, by_vm] : by_listener_) by_vm.erase(id);
}

void Statistics::forget_closed_listeners() {
  std::erase_if(by_listener_, [this](const auto& entry) { return !listeners_.all().contains(entry.first); });
}

proto::Status Statistics::engine_status() const {
  proto::Status status;
  status.set_release(kRelease);
  status.set_pid(static_cast<std::uint32_t>(::getpid()));
  status.set_uptime_ms(static_cast<std::uint64_t>((std::chrono::steady_clock::now() - started_) / milliseconds(1)));
  status.set_worker_deaths(workers_.deaths());
  for (const Worker* worker : workers_.working()) *status.add_workers() = describe(*worker);
  return status;
}

proto::Status Statistics::status() const {
  proto::Status status = engine_status();
  for (const auto& [uid, counters] : by_user_) report::add(*status.mutable_counters(), counters);
  *status.mutable_holdings() = holdings([](std::uint64_t, const proto::ChannelUsage&) { return true; });
  for (const Caller* vm : clients_.attached()) *status.add_vms() = share_of(*vm);
  for (const auto& [uid, ledger] : accounts_.ledgers()) *status.add_users() = describe(uid, ledger);
  add_listeners(kAllVms, status);
  return status;
}

void Statistics::add_listeners(std::uint64_t vm, proto::Status& into) const {
  std::map<std::uint64_t, std::uint64_t> connections;
  for (const auto& [id, known] : by_worker_) {
    for (const proto::ChannelUsage& channel : known.latest.channels()) {
      if (vm != kAllVms && channel.client() != vm) continue;
      for (const proto::ListenerUsage& part : channel.listeners()) connections[part.listener()] += part.connections();
    }
  }
  for (const auto& [id, listener] : listeners_.all()) {
    if (vm != kAllVms && !listener.clients.contains(vm)) continue;
    proto::ListenerStatus& status = *into.add_listeners() = describe_listener(listener);
    status.set_id(id);
    status.set_connections(connections[id]);
    if (by_listener_.contains(id)) *status.mutable_counters() = value_at(by_listener_.at(id), vm);
  }
}

proto::CertificateList Statistics::certificates() const {
  proto::CertificateList list;
  for (const LoadedIdentity& loaded : secrets_.identities()) {
    proto::CertificateStatus& status = *list.add_certificates() = certificate_of(loaded);
    for (const uid_t uid : loaded.identity.uids()) status.add_users(config::user_name(uid));
  }
  const std::vector<Caller*> vms = clients_.attached();
  certificates_.list({vms.begin(), vms.end()}, list);
  return list;
}

std::string Statistics::metrics() const { return report::prometheus_text(status(), certificates()); }

// The VM stands in for its user, so that the series have the names and labels that they have for a whole engine.
std::string Statistics::metrics_of(const Caller& vm) const {
  const proto::VmStatus share = share_of(vm);
  proto::Status status = engine_status();
  proto::UserStatus& user = *status.add_users();
  user.set_user(share.user());
  user.set_listeners(share.listeners());
  *user.mutable_counters() = share.counters();
  *user.mutable_holdings() = share.holdings();
  add_listeners(vm.id(), status);
  proto::CertificateList list;
  for (const LoadedIdentity& loaded : secrets_.identities()) {
    if (std::ranges::count(loaded.identity.uids(), vm.uid()) > 0) *list.add_certificates() = certificate_of(loaded);
  }
  certificates_.list({&vm}, list);
  return report::prometheus_text_of_vm(status, list);
}

proto::VmStatus Statistics::share_of(const Caller& vm) const {
  proto::VmStatus status;
  status.set_id(vm.id());
  status.set_name(vm.attach().name());
  status.set_pid(static_cast<std::uint32_t>(vm.credentials().pid));
  status.set_user(config::user_name(vm.uid()));
  status.set_release(vm.attach().release());
  const auto is_held = [&](const auto& entry) { return entry.second.clients.contains(vm.id()); };
  status.set_listeners(static_cast<std::uint64_t>(std::ranges::count_if(listeners_.all(), is_held)));
  status.set_workers(clients_.channel_count(vm.id()));
  *status.mutable_counters() = value_at(by_vm_, vm.id());
  *status.mutable_holdings() =
      holdings([&](std::uint64_t, const auto& channel) { return channel.client() == vm.id(); });
  return status;
}

proto::Holdings Statistics::holdings(
    const std::function<bool(std::uint64_t, const proto::ChannelUsage&)>& counts) const {
  proto::Holdings total;
  for (const auto& [id, known] : by_worker_) {
    for (const proto::ChannelUsage& channel : known.latest.channels()) {
      if (counts(id, channel)) report::add(total, channel.holdings());
    }
  }
  return total;
}

proto::WorkerStatus Statistics::describe(const Worker& worker) const {
  const WorkerRecord known = value_at(by_worker_, worker.id);
  const char* state = worker.state == Worker::State::kServing ? "serving" : "draining";
  proto::WorkerStatus status;
  status.set_pid(static_cast<std::uint32_t>(worker.pid()));
  status.set_state(known.late ? "unresponsive" : state);
  status.set_release(worker.ready.release());
  status.set_tls_library(worker.ready.tls_library());
  status.set_age_seconds(static_cast<std::uint64_t>(worker.age().count()));
  status.set_resident_bytes(known.latest.resident_bytes());
  *status.mutable_counters() = known.counters;
  *status.mutable_holdings() = holdings([&](std::uint64_t id, const proto::ChannelUsage&) { return id == worker.id; });
  return status;
}

proto::UserStatus Statistics::describe(uid_t uid, const ledger::Ledger& ledger) const {
  proto::UserStatus status;
  status.set_user(config::user_name(uid));
  status.set_vms(static_cast<std::uint64_t>(std::ranges::count(clients_.attached(), uid, &Caller::uid)));
  status.set_listeners(listeners_.held_by(uid));
  status.set_charged_bytes(ledger.memory_bytes());
  *status.mutable_counters() = value_at(by_user_, uid);
  *status.mutable_holdings() = holdings([&](std::uint64_t, const auto& channel) { return channel.uid() == uid; });
  return status;
}

}  // namespace ssl2::supervisor
