#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <tuple>

#include "schemas/control.pb.h"
#include "service/net/socket_options.h"
#include "service/supervisor/worker_pool.h"

namespace ssl2::supervisor {

// Bound, listening and non-blocking. Throws Failure or std::system_error.
ipc::Fd open_listening_socket(const proto::Listen& listen, net::Requester requester = net::Requester::kAnyUser);

// The listening sockets. The supervisor and the clients hold them, so they and their backlogs outlive any worker, and
// the engine.
class Listeners {
 public:
  struct Listener {
    ipc::Fd socket;
    proto::Address address;
    uid_t uid = 0;
    std::set<std::uint64_t> clients;
    std::pair<ipc::Fd, ipc::Fd> given_back;  // See GrantListener.
    bool shared = false;
  };

  explicit Listeners(WorkerPool& workers);

  // These throw Failure or std::system_error. Another client's listener is reported as closed.
  // `earlier`, if it is open, is the socket that another engine made for this request. Also returns a copy of the
  // socket.
  std::pair<proto::Listening, ipc::Fd> open(std::uint64_t client, uid_t uid, const proto::Listen& listen,
                                            ipc::Fd earlier);
  void close(std::uint64_t client, std::uint64_t listener, const io::Callback& on_dropped);
  // For a client that wants the port no more. Otherwise its own copy of the socket goes on listening.
  void close_port(std::uint64_t client, std::uint64_t listener, const io::Callback& on_dropped);
  void grant_all(std::uint64_t client, Worker& worker) const;

  void note_missed(const Worker& worker, const proto::GrantListener& order);
  // Gives again the grants that serving workers have missed, if they still hold. Throws std::system_error.
  void grant_missed();

  void close_all(std::uint64_t client);

  [[nodiscard]] const std::map<std::uint64_t, Listener>& all() const { return listeners_; }
  [[nodiscard]] std::uint64_t held_by(uid_t uid) const;
  // Whether a worker may still hold a socket that was closed on this port.
  [[nodiscard]] bool is_closing(std::uint32_t port) const;

  void save(saved::Supervisor& into, handover::Outgoing& descriptors) const;
  void restore(const saved::Supervisor& from, handover::Incoming& descriptors);

 private:
  [[nodiscard]] bool holds(std::uint64_t client, std::uint64_t listener) const;
  [[nodiscard]] std::uint64_t find_shared(std::uint64_t client, uid_t uid, const proto::Address& address,
                                          const ipc::Fd& earlier) const;
  std::uint64_t create(uid_t uid, const proto::Listen& listen, ipc::Fd earlier);
  void grant(std::uint64_t client, std::uint64_t listener, Worker& worker) const;

  WorkerPool& workers_;
  std::uint64_t last_id_;
  std::map<std::uint64_t, Listener> listeners_;
  std::multimap<uid_t, std::uint32_t> closing_ports_;
  std::set<std::tuple<std::uint64_t, std::uint64_t, std::uint64_t>> missed_;  // Worker, client and listener.
};

}  // namespace ssl2::supervisor
