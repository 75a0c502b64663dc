#pragma once

#include <unordered_map>

#include "service/worker/opener.h"

namespace ssl2::worker {

class ConfigRestorer;
class ConfigSaver;

// Serves one channel's accepts from the worker's listeners, and gives back the connections that the client did not use.
class Acceptor final : private AcceptHandler {
 public:
  Acceptor(StreamHost& host, Shared& shared, Account& account, const StreamTable& streams, Opener& opener)
      : host_(host), shared_(shared), account_(account), streams_(streams), opener_(opener) {}
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;

  // The request is answered when a connection comes. Throws Failure if it may not wait.
  void accept(AcceptRequest request);
  // These fail the accepts that wait. Call leave_listeners() before destruction, since listeners point to this object.
  void withdraw(ListenerId listener);
  void leave_listeners();

  // Puts a copy of an accepted socket in its listener's return queue, if nothing has been read or written on it.
  // Returns whether it did. The caller still closes the connection.
  bool give_back(Handle handle);
  // The connection can no longer be given back.
  void forget(Handle handle) { return_queues_.erase(handle); }

  // For an upgrade. The listeners must be there before restore().
  void save(saved::Channel& into, ConfigSaver& configs, handover::Outgoing& descriptors) const;
  void restore(const saved::Channel& from, const ConfigRestorer& configs, handover::Incoming& descriptors);

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] bool is_busier_than_others() const override { return account_.is_busier_than_others(); }
  ledger::Charge admit() override { return opener_.admit(); }
  void accepted(const AcceptRequest& request, ledger::Charge charge, ipc::Fd socket,
                std::shared_ptr<ReturnQueue> return_queue) override;
  void accept_failed(RequestId id, const proto::Error& error) override;
  void accept_delayed(const proto::Error& error) override;

  StreamHost& host_;
  Shared& shared_;
  Account& account_;
  const StreamTable& streams_;
  Opener& opener_;
  std::unordered_map<Handle, std::shared_ptr<ReturnQueue>> return_queues_;
  std::size_t waiting_accepts_ = 0;
  Clock::time_point next_delay_report_;
};

}  // namespace ssl2::worker
