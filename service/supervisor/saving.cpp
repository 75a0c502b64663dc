// The supervisor's parts as a message, and back. They are saved at a moment when no order or request awaits its answer.

#include "service/handover/link.h"
#include "service/supervisor/secrets.h"
#include "service/supervisor/statistics.h"

namespace ssl2::supervisor {

void WorkerProcess::save(saved::Supervisor::Worker& into, handover::Outgoing& descriptors) const {
  into.set_pid(pid_);
  *into.mutable_link() = handover::save(peer_, descriptors);
  into.set_started(handover::save_time(started_));
}

void WorkerPool::save(saved::Supervisor& into, handover::Outgoing& descriptors) const {
  into.set_program(descriptors.add(program().fd()));
  into.set_program_path(program().path());
  into.set_last_worker(last_id_);
  into.set_worker_deaths(deaths_);
  for (const Worker& worker : workers_) {
    saved::Supervisor::Worker& added = *into.add_workers();
    worker.save(added, descriptors);
    added.set_id(worker.id);
    if (worker.is_ready) *added.mutable_ready() = worker.ready;
    added.set_draining(worker.state == Worker::State::kDraining);
    added.set_ledger_row(worker.ledger_row);
  }
}

void WorkerPool::restore(const saved::Supervisor& from, handover::Incoming& descriptors, Program program) {
  program_ = std::move(program);
  last_id_ = from.last_worker();
  deaths_ = from.worker_deaths();
  for (const saved::Supervisor::Worker& each : from.workers()) {
    Worker& worker = workers_.emplace_back(loop_, each, descriptors, notification_handler());
    worker.id = each.id();
    worker.is_ready = each.has_ready();
    worker.ready = each.ready();
    if (worker.is_ready) worker.state = Worker::State::kServing;
    if (each.draining()) worker.state = Worker::State::kDraining;
    worker.ledger_row = each.ledger_row();
  }
  reap_soon_.start({}, [this] { reap(); });
}

void Listeners::save(saved::Supervisor& into, handover::Outgoing& descriptors) const {
  into.set_last_listener(last_id_);
  for (const auto& [id, listener] : listeners_) {
    saved::Supervisor::Listener& added = *into.add_listeners();
    added.set_id(id);
    for (const ipc::Fd* fd : {&listener.socket, &listener.given_back.first, &listener.given_back.second}) {
      added.add_descriptors(descriptors.add(fd->get()));
    }
    *added.mutable_address() = listener.address;
    added.set_uid(listener.uid);
    added.set_shared(listener.shared);
    added.mutable_clients()->Add(listener.clients.begin(), listener.clients.end());
  }
  for (const auto& [worker, client, listener] : missed_) {
    saved::Supervisor::MissedGrant& added = *into.add_missed_grants();
    added.set_worker(worker);
    added.set_client(client);
    added.set_listener(listener);
  }
}

void Listeners::restore(const saved::Supervisor& from, handover::Incoming& descriptors) {
  last_id_ = from.last_listener();
  for (const saved::Supervisor::Listener& each : from.listeners()) {
    std::vector<ipc::Fd> fds = descriptors.take(each.descriptors());
    listeners_[each.id()] = {std::move(fds.at(0)),
                             each.address(),
                             each.uid(),
                             {each.clients().begin(), each.clients().end()},
                             {std::move(fds.at(1)), std::move(fds.at(2))},
                             each.shared()};
  }
  for (const auto& each : from.missed_grants()) missed_.emplace(each.worker(), each.client(), each.listener());
}

void Accounts::save(saved::Supervisor& into, handover::Outgoing& descriptors) const {
  for (const auto& [uid, ledger] : ledgers_) {
    saved::Supervisor::User& added = *into.add_users();
    added.set_uid(uid);
    added.set_ledger(descriptors.add(ledger.fd()));
  }
}

void Accounts::restore(const saved::Supervisor& from, handover::Incoming& descriptors) {
  for (const saved::Supervisor::User& each : from.users())
    ledgers_.emplace(each.uid(), descriptors.take(each.ledger()));
}

void Caller::save(saved::Supervisor::Caller& into, handover::Outgoing& descriptors) const {
  into.set_id(id_);
  *into.mutable_link() = handover::save(peer_, descriptors);
  into.set_pid(credentials_.pid);
  into.set_uid(credentials_.uid);
  into.mutable_groups()->Add(credentials_.groups.begin(), credentials_.groups.end());
  if (attached_) *into.mutable_attach() = attach_;
}

void Clients::save(saved::Supervisor& into, handover::Outgoing& descriptors) const {
  into.set_last_caller(last_id_);
  for (const auto& [id, caller] : callers_) {
    saved::Supervisor::Caller& added = *into.add_callers();
    caller->save(added, descriptors);
    for (auto each = channels_.lower_bound({id, 0}); each != channels_.end() && each->first == id; ++each) {
      added.add_channels(each->second);
    }
  }
}

void Clients::restore(const saved::Supervisor& from, handover::Incoming& descriptors) {
  returning_.cancel();
  last_id_ = from.last_caller();
  for (const saved::Supervisor::Caller& each : from.callers()) {
    Credentials credentials{each.pid(), each.uid(), {each.groups().begin(), each.groups().end()}};
    const auto caller = make_caller(each.id(), std::move(credentials), handover::restore(each.link(), descriptors));
    if (each.has_attach()) caller->mark_attached(each.attach());
    callers_.emplace(each.id(), caller);
    for (const std::uint64_t worker : each.channels()) channels_.emplace(each.id(), worker);
  }
}

void Secrets::save(saved::Supervisor& into) const {
  for (const LoadedIdentity& loaded : identities_) *into.add_identities() = loaded.identity;
  if (keys_from_file_) *into.mutable_keys_from_file() = *keys_from_file_;
  for (const std::string* key : {&next_key_, &current_key_, &previous_key_}) into.add_own_keys(*key);
  into.set_next_rotation(handover::save_time(next_rotation_));
}

void Secrets::restore(const saved::Supervisor& from, const Settings& settings) {
  next_key_ = from.own_keys().at(0);
  current_key_ = from.own_keys().at(1);
  previous_key_ = from.own_keys().at(2);
  rotation_period_ = settings.config.ticket_rotation;
  rotate_at(handover::restore_time(from.next_rotation()));
}

void Statistics::save(saved::Supervisor& into) const {
  into.set_started(handover::save_time(started_));
  for (auto& each : *into.mutable_workers()) {
    if (by_worker_.contains(each.id())) *each.mutable_counters() = by_worker_.at(each.id()).counters;
  }
  for (auto& each : *into.mutable_callers()) {
    if (by_vm_.contains(each.id())) *each.mutable_counters() = by_vm_.at(each.id());
  }
  for (auto& each : *into.mutable_users()) {
    if (by_user_.contains(each.uid())) *each.mutable_counters() = by_user_.at(each.uid());
  }
  for (auto& each : *into.mutable_listeners()) {
    if (!by_listener_.contains(each.id())) continue;
    each.mutable_counters()->insert(by_listener_.at(each.id()).begin(), by_listener_.at(each.id()).end());
  }
}

void Statistics::restore(const saved::Supervisor& from) {
  started_ = handover::restore_time(from.started());
  for (const auto& each : from.workers()) by_worker_[each.id()].counters = each.counters();
  for (const auto& each : from.callers()) {
    if (each.has_counters()) by_vm_[each.id()] = each.counters();
  }
  for (const auto& each : from.users()) by_user_[each.uid()] = each.counters();
  for (const auto& each : from.listeners()) by_listener_[each.id()] = {each.counters().begin(), each.counters().end()};
}

}  // namespace ssl2::supervisor
