#pragma once

#include <list>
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

  Resource<Socket> open(std::uint64_t handle, const Api& api);
  // The engine has finished with the socket's rings.
  void release(Env env, std::uint64_t handle);
  // The dispatcher is ending. What its sockets have received can still be read.
  void end(Env env);

  // Serves the sockets in the ready queue. Returns `more' (call again), `yield' (call again after other
  // processes have run), or `wait' for a select message.
  Term poll(Env env, bool rung);
  // One step of returning idle memory. Returns `more' (call again), `wait' (call in a second) or `ok' (all returned).
  Term sweep();

  // Tells the engine, once, that the VM is exiting, and returns how far delivery has come. Every stream must have been
  // ended before. The stage is never `unknown`.
  shm::Delivery exit();
  // What the dispatcher would do, for a halt: ending every stream, and then writing what is queued, in steps.
  void end_for_halt();
  void write_for_halt();

 private:
  void select_doorbell(Env env, int mode);
  void serve(Env env, Socket& socket, Budget& budget);
  Term idle();
  Socket* find(shm::Slot slot);

  std::mutex mutex_;
  std::shared_ptr<shm::Endpoint> endpoint_;
  ErlNifPid dispatcher_;
  std::unordered_map<shm::Slot, Resource<Socket>> sockets_;
  std::optional<std::vector<shm::Slot>> unswept_;  // During a sweep.
  std::list<Resource<Socket>> unwritten_;          // During a halt.
  shm::Spinner spinner_;
  unsigned empty_polls_ = 0;
  bool awake_ = true;  // The dispatcher will poll again without a select message.
  bool exiting_ = false;
};

}  // namespace ssl2::nif
