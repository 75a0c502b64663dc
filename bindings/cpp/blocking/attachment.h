#pragma once

#include "bindings/cpp/blocking/channel.h"

namespace ssl2::blocking {

// The connection to the engine's supervisor, and the channels that it offers. No reply's handler may own it.
class Attachment {
 public:
  // Throws Error.
  Attachment(const std::string& path, const Deadline& deadline);
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  ~Attachment() { stop(); }

  void post(proto::Request request, ReplyHandler on_reply = {}) { line_.post(std::move(request), std::move(on_reply)); }
  // The next channel that takes work. Waits while there is none, and throws Error if the engine is gone.
  std::shared_ptr<Channel> channel(const Deadline& deadline);

 private:
  void attach(const Deadline& deadline);
  void run();
  void add_channel(ipc::Fd socket);
  std::shared_ptr<Channel> next_in_rotation();
  void stop();

  Line line_;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::shared_ptr<Channel>> channels_;
  std::size_t turn_ = 0;
  std::optional<std::string> loss_;
  std::thread thread_;
};

}  // namespace ssl2::blocking
