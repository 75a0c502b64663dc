#pragma once

#include <mutex>
#include <unordered_map>
#include <vector>

#include "bindings/erlang/nif/socket.h"
#include "shm/spinner.h"

namespace ssl2::nif {

// A channel's shared memory and sockets, as its dispatcher process holds them. Calls may throw shm::Violation.
class Channel {
 public:
  Channel(std::shared_ptr<shm::Endpoint> endpoint, const ErlNifPid& dispatcher, std::chrono::microseconds spin_limit);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // Monitors the dispatcher, so that its sockets end even if it is killed.
  void start(Env env);
  void down(Env env, const ErlNifPid& pid);

  Resource<Socket> open(std::uint64_t handle, const Face& face);
  // The engine has finished with the socket's rings.
  void release(Env env, std::uint64_t handle);
  // The dispatcher is ending. What its sockets have received can still be read.
  void end(Env env);

  // Serves the sockets in the ready queue. Returns `more' (call again), `yield' (call again after other
  // processes have run), or `wait' for a select message.
  Term poll(Env env, bool rung);
  // One step of returning idle memory. Returns `more' (call again), `wait' (call in a second) or `ok' (all returned).
  Term sweep();

  // For the VM's exit: writes what is queued. Returns a measure of what is left, which is 0 if nothing is.
  std::size_t flush_some(bool wait_for_engine);

 private:
  Term idle(Env env);
  Socket* find(shm::Slot slot);

  std::mutex mutex_;
  std::shared_ptr<shm::Endpoint> endpoint_;
  ErlNifPid dispatcher_;
  std::unordered_map<shm::Slot, Resource<Socket>> sockets_;
  std::optional<std::vector<shm::Slot>> unswept_;  // During a sweep.
  shm::Spinner spinner_;
  unsigned empty_polls_ = 0;
  bool selected_ = false;
};

}  // namespace ssl2::nif
