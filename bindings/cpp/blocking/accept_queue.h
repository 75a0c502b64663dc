#pragma once

#include <deque>

#include "bindings/cpp/blocking/socket.h"

namespace ssl2::blocking {

// One listener. It keeps an Accept with a worker for each waiting caller, and parks what comes after one has left.
// The attachment must outlive it. Listener in ssl2/client.h has the contracts.
class AcceptQueue {
 public:
  AcceptQueue(Attachment& attachment, std::uint16_t port, const ListenOptions& options, const Deadline& deadline);
  AcceptQueue(const AcceptQueue&) = delete;
  AcceptQueue& operator=(const AcceptQueue&) = delete;
  ~AcceptQueue() { start_closing({}); }

  std::shared_ptr<Socket> accept(const Deadline& deadline);
  void close(const Deadline& deadline);

  [[nodiscard]] const proto::Address& address() const { return listening_.address(); }

 private:
  struct Arrival {
    // The worker has gone or is draining, so another must be asked.
    [[nodiscard]] bool is_void() const { return channel->ended() || event.error().kind() == proto::Error::DRAINING; }
    // The worker does not hold the listener yet, as when it had no room for the descriptor.
    [[nodiscard]] bool is_early() const { return event.error().kind() == proto::Error::CLOSED; }

    std::shared_ptr<Channel> channel;
    proto::Event event;
  };
  // What the replies' handlers use, and may use after the listener has gone.
  struct Inbox {
    void deliver(Arrival arrival);

    std::mutex mutex;
    std::condition_variable changed;
    std::deque<Arrival> arrivals;
    std::size_t requested = 0;
    bool closed = false;
  };

  Arrival await_arrival(const Deadline& deadline);
  void request_one(const std::shared_ptr<Channel>& channel, std::unique_lock<std::mutex>& lock);
  bool start_closing(ReplyHandler on_reply);

  Attachment& attachment_;
  Role role_;
  proto::Listening listening_;
  std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
  std::size_t waiting_ = 0;  // Under the inbox's mutex.
};

}  // namespace ssl2::blocking
