#pragma once

#include <deque>
#include <map>

#include "bindings/cpp/blocking/socket.h"

namespace ssl2::blocking {

// One listener. While callers wait it keeps an Accept with every worker. It holds a copy of the listening socket, and
// gives that to each new engine. The attachment must outlive it. Listener in ssl2/client.h has the contracts.
class AcceptQueue {
 public:
  AcceptQueue(Attachment& attachment, std::uint16_t port, const ListenOptions& options, const Deadline& deadline);
  AcceptQueue(const AcceptQueue&) = delete;
  AcceptQueue& operator=(const AcceptQueue&) = delete;
  ~AcceptQueue() { start_closing({}); }

  std::shared_ptr<Socket> accept(const Deadline& deadline);
  void close(const Deadline& deadline);

  [[nodiscard]] const proto::Address& address() const { return address_; }

 private:
  struct Arrival {
    std::shared_ptr<Channel> channel;
    proto::Opened opened;
  };
  // The state that reply handlers use. It is shared, since a reply may come after the listener is destroyed.
  struct State {
    void on_listening(const proto::Event& event, ipc::Fd copy, std::uint64_t its_engine, Attachment& attachment);
    void on_accept(const std::shared_ptr<Channel>& channel, const proto::Event& event);
    void wake();

    std::mutex mutex;
    std::condition_variable changed;
    std::uint64_t changes = 0;
    ipc::Fd socket;
    std::uint64_t engine = 0;                   // The last that was asked to listen.
    std::optional<proto::Listening> listening;  // Its answer.
    std::optional<proto::Error> failure;        // For the next caller.
    std::map<std::shared_ptr<Channel>, std::size_t> asked;
    std::map<const Channel*, Deadline::Clock::time_point> refused_until;
    std::deque<Arrival> arrivals;
    std::size_t waiting = 0;
    bool shared = false;
    bool closed = false;
  };

  std::optional<Arrival> await_arrival(std::unique_lock<std::mutex>& lock, const Deadline& deadline);
  void ask_workers(std::unique_lock<std::mutex>& lock);
  void listen(std::uint64_t engine, std::vector<ipc::Fd> fds, ReplyHandler then);
  void go_idle(std::unique_lock<std::mutex>& lock, bool withdraw);
  bool start_closing(const ReplyHandler& on_reply);

  Attachment& attachment_;
  Role role_;
  proto::Request request_;
  proto::Address address_;
  std::shared_ptr<State> state_ = std::make_shared<State>();
  std::shared_ptr<std::function<void()>> on_channel_;
};

}  // namespace ssl2::blocking
