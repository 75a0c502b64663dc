#pragma once

#include <gtest/gtest.h>
#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <future>

#include "ssl2/client.h"

namespace ssl2::test {

// Long enough for a loaded machine. Tests that expect a timeout use kBrief.
inline constexpr std::chrono::milliseconds kTimeout{30000};
inline constexpr std::chrono::milliseconds kBrief{20};

// A real ssl2d with two workers, an attachment to it, and a certificate for localhost and 127.0.0.1.
class ClientTest : public testing::Test {
 protected:
  struct Pair {
    Connection client;
    Connection server;
  };

  void SetUp() override;
  void TearDown() override;
  void start_engine();
  // Returns the wait status of ssl2ctl.
  [[nodiscard]] int upgrade_engine() const;

  // A file that holds a new self-signed certificate and its key.
  std::string make_certificate(const std::string& name);
  [[nodiscard]] ListenOptions server_options() const;
  [[nodiscard]] ConnectOptions client_options() const;

  Listener listen() { return engine->listen(0, server_options(), kTimeout); }
  Connection dial(const Listener& listener, const ConnectOptions& options, Timeout timeout = kTimeout);
  // Accepts and shakes hands in another thread.
  static std::future<Connection> answer(Listener listener);
  Pair connect(const Listener& listener);
  Pair connect() { return connect(listen()); }

  [[nodiscard]] std::vector<pid_t> workers() const;

  std::filesystem::path folder;
  std::string socket_path;
  std::string certificate;
  std::string configuration;  // An empty file at first.
  pid_t supervisor = 0;
  std::optional<Engine> engine;
};

// Exactly `size` bytes, or fewer if the stream ends cleanly first.
std::string receive(Connection& connection, std::size_t size);
// Bytes that differ from those near them and from those of other seeds.
std::string pattern(std::size_t size, unsigned seed = 0);
// Whether `call` throws an Error with this code, and with `text` in its message.
testing::AssertionResult fails(Error::Code code, const std::function<void()>& call, const std::string& text = {});
// Polls until `condition` holds.
testing::AssertionResult eventually(const std::function<bool()>& condition);

template <typename Function>
auto in_thread(Function function) {
  return std::async(std::launch::async, std::move(function));
}

}  // namespace ssl2::test
