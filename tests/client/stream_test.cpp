#include <unistd.h>

#include <array>
#include <fstream>
#include <utility>

#include "tests/client/fixture.h"

namespace ssl2::test {
namespace {

using ClientStream = ClientTest;
using enum Error::Code;

constexpr std::size_t kMoreThanAllBuffers = 32 << 20;

// The resident part of the channels' segments. The kernel's own total, in /proc/self/status, may lag by many pages.
std::size_t shared_kib() {
  std::ifstream maps("/proc/self/smaps");
  std::size_t total = 0;
  bool in_segment = false;
  for (std::string word; maps >> word;) {
    if (word.find("ssl2-channel") != std::string::npos) in_segment = true;
    std::size_t kib = 0;
    if (word == "Rss:" && std::exchange(in_segment, false) && maps >> kib) total += kib;
  }
  return total;
}

TEST_F(ClientStream, CarriesEveryByteBothWaysAtOnce) {
  Pair pair = connect();
  const std::string up = pattern(3'000'001, 1);
  const std::string down = pattern(2'000'003, 2);
  auto sending_up = in_thread([&] { pair.client.send(up, kTimeout); });
  auto sending_down = in_thread([&] { pair.server.send(down, kTimeout); });
  auto received_up = in_thread([&] { return receive(pair.server, up.size()); });
  EXPECT_TRUE(receive(pair.client, down.size()) == down);
  EXPECT_TRUE(received_up.get() == up);
  sending_up.get();
  sending_down.get();
}

TEST_F(ClientStream, MessagesOfSeveralThreadsDoNotInterleave) {
  constexpr std::size_t kSize = 400'000;
  constexpr int kEach = 4;
  Pair pair = connect();
  std::vector<std::future<void>> senders;
  for (const char letter : {'a', 'b', 'c'}) {
    senders.push_back(in_thread([&pair, letter] {
      for (int turn = 0; turn < kEach; ++turn) pair.client.send(std::string(kSize, letter), kTimeout);
    }));
  }
  for (std::size_t turn = 0; turn < senders.size() * kEach; ++turn) {
    const std::string message = receive(pair.server, kSize);
    EXPECT_TRUE(message == std::string(kSize, message.at(0)));
  }
}

TEST_F(ClientStream, ManyThreadsShareOneEngineAndOneListener) {
  const Listener listener = listen();
  std::vector<std::future<void>> threads;
  for (unsigned seed = 0; seed < 8; ++seed) {
    threads.push_back(in_thread([&] {
      Connection server = answer(listener).get();
      for (std::string text; !(text = receive(server, 100)).empty();) server.send(text);
    }));
    threads.push_back(in_thread([&, seed] {
      Connection client = dial(listener, client_options());
      for (unsigned turn = 0; turn < 50; ++turn) {
        client.send(pattern(100, seed * 100 + turn));
        ASSERT_EQ(receive(client, 100), pattern(100, seed * 100 + turn));
      }
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
}

TEST_F(ClientStream, AReceiveTimeoutLosesNothing) {
  Pair pair = connect();
  std::array<std::byte, 8> buffer{};
  EXPECT_TRUE(fails(timeout, [&] { pair.server.recv(buffer, kBrief); }));
  pair.client.send("late");
  EXPECT_EQ(receive(pair.server, 4), "late");
}

TEST_F(ClientStream, ASendTimeoutSaysWhereToResume) {
  Pair pair = connect();
  const std::string message = pattern(kMoreThanAllBuffers);
  std::size_t sent = message.size();
  try {
    pair.client.send(message, kBrief);
  } catch (const SendTimeout& error) {
    sent = error.sent();
  }
  ASSERT_LT(sent, message.size());
  auto rest = in_thread([&] { pair.client.send(message.substr(sent), kTimeout); });
  EXPECT_TRUE(receive(pair.server, message.size()) == message);
}

TEST_F(ClientStream, ShutdownEndsOneDirectionOnly) {
  Pair pair = connect();
  pair.client.send("question");
  pair.client.shutdown();
  pair.client.shutdown();
  EXPECT_TRUE(fails(
      closed, [&] { pair.client.send("more"); }, "shut down"));
  EXPECT_EQ(receive(pair.server, 100), "question");
  pair.server.send("answer");
  pair.server.close(kTimeout);
  EXPECT_EQ(receive(pair.client, 100), "answer");
}

TEST_F(ClientStream, WhatWasSentArrivesAfterTheSenderHasDetached) {
  const Listener listener = listen();
  std::future<Connection> accepted = answer(listener);
  const std::string message = pattern(200'000);
  Engine(socket_path).connect("127.0.0.1", listener.address().port, client_options(), kTimeout).send(message);
  Connection server = accepted.get();
  EXPECT_TRUE(receive(server, message.size() + 1) == message);
}

TEST_F(ClientStream, CloseWakesThoseWhoWaitAndMayBeRepeated) {
  Pair pair = connect();
  auto reader = in_thread([&] { return fails(closed, [&] { receive(pair.client, 1); }); });
  auto writer =
      in_thread([&] { return fails(closed, [&] { pair.client.send(std::string(kMoreThanAllBuffers, 'x')); }); });
  EXPECT_EQ(receive(pair.server, 1), "x");
  auto closer = in_thread([&] { pair.client.close(kTimeout); });
  EXPECT_TRUE(reader.get());
  EXPECT_TRUE(writer.get());
  EXPECT_LT(receive(pair.server, kMoreThanAllBuffers).size(), kMoreThanAllBuffers - 1);
  closer.get();
  pair.client.close(kTimeout);
}

TEST_F(ClientStream, SendingToAPeerThatHasClosedFails) {
  Pair pair = connect();
  pair.server.close(kTimeout);
  EXPECT_TRUE(eventually([&] {
    const auto send = [&] { pair.client.send("anyone?", kTimeout); };
    return fails(closed, send) || fails(system, send);
  }));
}

TEST_F(ClientStream, AnIdleConnectionGivesItsStorageBack) {
  Pair pair = connect();
  const std::size_t before = shared_kib();
  pair.client.send(pattern(256 * 1024), kTimeout);
  EXPECT_GT(shared_kib(), before + 128);
  EXPECT_EQ(receive(pair.server, 256 * 1024).size(), 256U * 1024);
  EXPECT_TRUE(eventually([&] { return shared_kib() < before + 128; }));
}

TEST_F(ClientStream, CallsThatDoNotFitTheStateAreRefused) {
  Listener listener = listen();
  auto client = in_thread([&] { return dial(listener, client_options()); });
  Connection server = listener.accept(kTimeout);
  EXPECT_TRUE(fails(
      misuse, [&] { server.send("early"); }, "no handshake"));
  server.handshake(kTimeout);
  EXPECT_TRUE(fails(
      misuse, [&] { server.handshake(kTimeout); }, "already"));
  EXPECT_TRUE(fails(
      misuse, [&] { server.recv({}); }, "at least one byte"));
}

}  // namespace
}  // namespace ssl2::test
