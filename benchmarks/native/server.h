#pragma once

#include <mutex>
#include <thread>
#include <vector>

#include "ssl2/client.h"

namespace ssl2::bench {

// Serves each connection in a thread that then goes back to accepting. Its destructor waits for the connections to end.
class Server {
 public:
  explicit Server(Listener listener);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

 private:
  void run();
  void add_acceptors(int change);

  Listener listener_;
  std::mutex mutex_;
  int acceptors_ = 0;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace ssl2::bench
