#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>

#include "service/supervisor/accounts.h"
#include "service/supervisor/caller.h"
#include "service/supervisor/listeners.h"
#include "service/supervisor/worker_pool.h"

namespace ssl2::supervisor {

// Everyone on the control socket: admits VMs, gives each a channel to each serving worker, and serves their requests.
class Clients {
 public:
  struct Events {
    std::function<void(Caller&, const proto::AdminRequest&, const Reply&)> admin;
    std::function<void(const Caller&)> attached;  // Runs before any channel is opened.
    std::function<void(const Caller&)> detached;
  };

  Clients(io::Loop& loop, WorkerPool& workers, Listeners& listeners, Accounts& accounts, Events events);

  // Sets the quotas, and detaches the VMs that the rules no longer admit.
  void set_rules(std::vector<config::Rule> rules);
  void add(ipc::Fd socket);
  // Gives every VM the channels that it lacks, and every worker the listeners that it missed.
  void open_channels();
  // If the VM is still attached, it gets a new channel after a while.
  void on_channel_ended(std::uint64_t id, const Worker& worker);
  void on_grant_missed(const proto::GrantListener& order, const Worker& worker);
  void forget(const Worker& worker);
  // Closes every link and listener. The channels live on until their workers end.
  void release_all();

  [[nodiscard]] std::vector<Caller*> attached() const;
  [[nodiscard]] bool is_present(std::uint64_t id) const { return callers_.contains(id); }
  [[nodiscard]] std::uint32_t channel_count(std::uint64_t id) const;
  // Names a VM that could not talk to this worker, if there is one.
  [[nodiscard]] std::string objection_to(const Worker& worker) const;

  // For the supervisor's upgrade. While they are paused, no caller's request is read.
  void pause();
  void resume();
  [[nodiscard]] bool is_quiet() const { return joins_.empty(); }
  void save(saved::Supervisor& into, handover::Outgoing& descriptors) const;
  void restore(const saved::Supervisor& from, handover::Incoming& descriptors);
  [[nodiscard]] Reply reply_to(std::uint64_t id, std::uint64_t request) const;

 private:
  std::shared_ptr<Caller> make_caller(std::uint64_t id, Credentials credentials, io::Peer::Resumed link);
  void on_request(Caller& caller, const proto::Request& request, std::vector<ipc::Fd>& fds, const Reply& reply);
  void attach(Caller& caller, const proto::Attach& attach, const Reply& reply);
  void listen(Caller& caller, const proto::Listen& listen, ipc::Fd earlier, const Reply& reply);
  void listen_when_free(Caller& caller, const proto::Listen& listen, const Reply& reply);
  void retry_joins();
  void open_channels_later();
  void open_channel(Caller& caller, Worker& worker);
  void remove(std::uint64_t id);
  void withdraw(std::uint64_t id);
  [[nodiscard]] config::Rule rule_of(const Caller& caller) const;
  [[nodiscard]] std::uint64_t count(uid_t uid, bool attached) const;

  io::Loop& loop_;
  WorkerPool& workers_;
  Listeners& listeners_;
  Accounts& accounts_;
  Events events_;
  std::vector<config::Rule> rules_;
  std::uint64_t last_id_ = 0;
  std::map<std::uint64_t, std::shared_ptr<Caller>> callers_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> channels_;  // Caller and worker.
  io::Timer open_again_;
  // Requests for a shared port that is taken, perhaps by a VM that is about to hand its socket to this new engine.
  std::multimap<std::uint64_t, std::pair<proto::Listen, Reply>> joins_;
  io::Timer returning_;
  bool paused_ = false;
};

}  // namespace ssl2::supervisor
