#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "tests/client/fixture.h"

namespace ssl2::test {
namespace {

using ClientEngine = ClientTest;
using enum Error::Code;

void signal_all(const std::vector<pid_t>& pids, int signal) {
  for (const pid_t pid : pids) ASSERT_EQ(::kill(pid, signal), 0);
}

void limit_descriptors(const std::vector<pid_t>& pids, rlim_t soft) {
  for (const pid_t pid : pids) {
    rlimit limit{};
    ASSERT_EQ(::prlimit(pid, RLIMIT_NOFILE, nullptr, &limit), 0);
    limit.rlim_cur = soft;
    ASSERT_EQ(::prlimit(pid, RLIMIT_NOFILE, &limit, nullptr), 0);
  }
}

TEST_F(ClientEngine, AMissingEngineIsNamed) {
  const std::string path = folder / "none.sock";
  EXPECT_TRUE(fails(
      system, [&] { const Engine none(path); }, path));
}

TEST_F(ClientEngine, ConnectionsOutliveTheEngineObject) {
  Pair pair = connect();
  engine.reset();
  pair.client.send("alone");
  EXPECT_EQ(receive(pair.server, 5), "alone");
}

TEST_F(ClientEngine, OptionsThatWereRefusedWorkAfterAReload) {
  const auto is_refused = [&] {
    return static_cast<bool>(
        fails(option, [&] { engine->listen(0, {.tls = {.identity = "web"}, .ip = "127.0.0.1"}); }));
  };
  for (int attempt = 0; attempt < 4; ++attempt) ASSERT_TRUE(is_refused());
  std::ofstream(configuration) << "[identities.web]\ncertfile = \"server.pem\"\n";
  signal_all({supervisor}, SIGHUP);
  ASSERT_TRUE(eventually([&] { return !is_refused(); }));
}

TEST_F(ClientEngine, AnUpgradeKeepsConnectionsAndTheCallsThatWait) {
  Listener listener = listen();
  Pair pair = connect(listener);
  const std::string data = pattern(std::size_t{16} << 20U);
  auto writer = in_thread([&] { pair.client.send(data, kTimeout); });
  auto reader = in_thread([&] { return receive(pair.client, 4); });
  auto acceptor = answer(listener);
  const std::vector<pid_t> old_workers = workers();
  ASSERT_EQ(upgrade_engine(), 0);
  for (const pid_t pid : old_workers) EXPECT_NE(::kill(pid, 0), 0);
  EXPECT_TRUE(receive(pair.server, data.size()) == data);
  writer.get();
  pair.server.send("back");
  EXPECT_EQ(reader.get(), "back");
  dial(listener, client_options()).send("new");
  Connection accepted = acceptor.get();
  EXPECT_EQ(receive(accepted, 3), "new");
}

TEST_F(ClientEngine, AKilledEngineCostsItsConnectionsButNotTheListener) {
  Listener listener = listen();
  Pair pair = connect(listener);
  auto reader = in_thread([&] { return fails(closed, [&] { receive(pair.client, 1); }); });
  auto acceptor = answer(listener);
  signal_all({supervisor}, SIGKILL);
  EXPECT_TRUE(reader.get());
  EXPECT_TRUE(eventually([&] { return static_cast<bool>(fails(closed, [&] { listen(); })); }));
  EXPECT_TRUE(eventually([&] { return static_cast<bool>(fails(closed, [&] { pair.server.send("x"); })); }));
  pair.client.close(kTimeout);
  EXPECT_TRUE(fails(timeout, [&] { listener.accept(kBrief); }));

  start_engine();
  ASSERT_TRUE(eventually([&] { return !fails(closed, [&] { dial(listener, client_options()).send("again"); }); }));
  Connection server = acceptor.get();
  EXPECT_EQ(receive(server, 5), "again");
  listener.close(kTimeout);
}

TEST_F(ClientEngine, AStoppedWorkerHoldsUpNoListener) {
  signal_all({workers().front()}, SIGSTOP);
  for (int round = 0; round < 4; ++round) {
    Listener listener = listen();
    const int client = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const sockaddr_in address{AF_INET, htons(listener.address().port), {htonl(INADDR_LOOPBACK)}, {}};
    ASSERT_EQ(::connect(client, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    EXPECT_NO_THROW(listener.accept(kTimeout));
    ::close(client);
  }
}

TEST_F(ClientEngine, KilledWorkersCostTheirConnectionsButNotTheListener) {
  const Listener listener = listen();
  Pair old = connect(listener);
  auto waiting = answer(listener);
  const std::vector<pid_t> victims = workers();
  ASSERT_EQ(victims.size(), 2U);
  signal_all(victims, SIGKILL);
  EXPECT_THROW(receive(old.client, 1), Error);
  EXPECT_TRUE(eventually([&] { return ::kill(victims[0], 0) != 0 && ::kill(victims[1], 0) != 0; }));

  dial(listener, client_options()).send("again");
  Connection server = waiting.get();
  EXPECT_EQ(receive(server, 5), "again");
}

TEST_F(ClientEngine, AListenerThatNoWorkerHasRoomForIsNotClosed) {
  const Pair earlier = connect();
  const std::vector<pid_t> full = workers();
  limit_descriptors(full, 3);
  Listener listener = listen();
  EXPECT_TRUE(fails(timeout, [&] { listener.accept(10 * kBrief); }));
  limit_descriptors(full, 999);

  Pair pair = connect(listener);
  pair.client.send("room");
  EXPECT_EQ(receive(pair.server, 4), "room");
  EXPECT_EQ(workers(), full);
}

TEST_F(ClientEngine, AFullWorkerHasRoomOnceItsLimitIsRaised) {
  const Listener listener = listen();
  limit_descriptors(workers(), 3);
  for (int turn = 0; turn < 4; ++turn) EXPECT_THROW(dial(listener, client_options()), Error);
  limit_descriptors(workers(), 999);

  for (int turn = 0; turn < 4; ++turn) EXPECT_NO_THROW(connect(listener));
}

TEST_F(ClientEngine, NoCallOutlastsItsTimeoutOnAStoppedEngine) {
  Listener listener = listen();
  Pair pair = connect(listener);
  std::vector<pid_t> all = workers();
  all.push_back(supervisor);
  signal_all(all, SIGSTOP);
  EXPECT_TRUE(
      eventually([&] { return static_cast<bool>(fails(timeout, [&] { const Engine late(socket_path, kBrief); })); }));
  EXPECT_TRUE(fails(timeout, [&] { dial(listener, client_options(), kBrief); }));
  EXPECT_TRUE(fails(timeout, [&] { engine->listen(0, server_options(), kBrief); }));
  EXPECT_TRUE(fails(timeout, [&] { pair.client.close(kBrief); }));
  signal_all(all, SIGCONT);
  EXPECT_EQ(receive(pair.server, 1), "");
}

}  // namespace
}  // namespace ssl2::test
