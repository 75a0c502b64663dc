#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "bindings/erlang/nif/terms.h"
#include "ipc/link.h"

namespace ssl2::nif {

// A descriptor on its way between a link and its user. It can be taken once.
class Descriptor {
 public:
  explicit Descriptor(ipc::Fd fd) : fd_(fd.release()) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { take(); }

  [[nodiscard]] int number() const { return fd_; }
  // Sets a socket option to `value`, or reads it into as many bytes. Returns its value. Throws std::system_error.
  Term option(Env env, bool set, int level, int name, Bytes value) const;
  ipc::Fd take() { return ipc::Fd(fd_.exchange(-1)); }

 private:
  std::atomic<int> fd_;
};

// A control socket, which belongs to the process that opened it. That process gets a select message when it should
// call service(). The frames' content is Erlang's business.
class Link {
 public:
  explicit Link(ipc::Fd socket) : link_(std::in_place, std::move(socket), ipc::kMaxEventBytes) {}

  void start(Env env);
  void send(Env env, Bytes payload, std::vector<ipc::Fd> fds);
  // Returns {open | closed, [{Payload, Descriptors}]}.
  Term service(Env env);
  void close(Env env);

  void down(Env env, const ErlNifPid& /*pid*/) { close(env); }
  // The VM no longer polls the socket, so it can be closed.
  static void stopped(Env env, void* object, ErlNifEvent event, int is_direct_call);

 private:
  void await(Env env, ErlNifSelectFlags direction);

  std::mutex mutex_;
  std::optional<ipc::Link> link_;
  ErlNifPid owner_{};
  bool closing_ = false;
};

}  // namespace ssl2::nif
