#include "benchmarks/native/server.h"

#include "benchmarks/native/wire.h"

namespace ssl2::bench {
namespace {

constexpr int kSpareAcceptors = 16;

// A failure needs no report here: its client has one.
void serve_quietly(Connection connection) {
  try {
    connection.handshake();
    serve(connection);
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace

Server::Server(Listener listener) : listener_(std::move(listener)) { add_acceptors(0); }

Server::~Server() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  listener_.close();
  threads_.clear();
}

void Server::run() {
  try {
    while (true) {
      Connection connection = listener_.accept();
      add_acceptors(-1);
      serve_quietly(std::move(connection));
      add_acceptors(1);
    }
  } catch (const Error&) {
    listener_.close();
  }
}

// Notes a thread that has left off accepting or has come back to it, and starts more if there are too few.
void Server::add_acceptors(int change) {
  const std::scoped_lock lock(mutex_);
  for (acceptors_ += change; acceptors_ < kSpareAcceptors && !stopping_; ++acceptors_) {
    threads_.emplace_back([this] { run(); });
  }
}

}  // namespace ssl2::bench
