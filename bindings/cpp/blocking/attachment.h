#pragma once

#include "bindings/cpp/blocking/channel.h"

namespace ssl2::blocking {

// The connection to the engine's supervisor, and the channels that it opens. When the engine goes, it attaches to the
// next one. A reply handler must not own the Attachment, whose destructor joins the thread that runs handlers.
class Attachment {
 public:
  struct Workers {
    std::uint64_t engine;  // Counts the engines that it has attached to.
    std::vector<std::shared_ptr<Channel>> channels;
  };

  // Throws Error.
  Attachment(std::string path, const Deadline& deadline);
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  ~Attachment() { stop(); }

  void post(proto::Request request, ReplyHandler on_reply = {}, std::vector<ipc::Fd> fds = {});
  // For the handler of a Listening reply: the socket that came with it.
  ipc::Fd take_listening_socket() { return std::move(listening_socket_); }

  // The next channel that takes work. Waits while there is none, and throws Error if the engine is gone.
  std::shared_ptr<Channel> channel(const Deadline& deadline);
  // All the channels that take work now.
  Workers workers();
  // Runs on another thread whenever a channel becomes ready, for as long as the caller keeps it.
  void watch(const std::shared_ptr<std::function<void()>>& on_channel);

 private:
  std::shared_ptr<ControlLink> control();
  void run();
  void serve(ControlLink& current);
  bool attach_again();
  void add_channel(ipc::Fd socket);
  void on_channel_ready();
  std::shared_ptr<Channel> next_in_rotation();
  void stop();

  const std::string path_;
  ipc::Fd listening_socket_;  // Only `thread_` uses it.
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<ControlLink> control_;
  std::vector<std::shared_ptr<Channel>> channels_;
  std::vector<std::weak_ptr<std::function<void()>>> watchers_;
  std::size_t turn_ = 0;
  std::uint64_t engine_ = 0;
  std::optional<std::string> loss_;
  std::thread thread_;
};

}  // namespace ssl2::blocking
