#include "service/worker/channel.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/socket.h>

namespace ssl2::worker {
namespace {

TEST(Channel, TellsItsClientWhileTheWorkerDefers) {
  constexpr shm::Geometry kGeometry{.slots = 16, .budget_bytes = 512 * shm::kKiB};
  ledger::Ledger ledger;
  ledger.set_limits({.connections = 1, .tls_configurations = 1, .memory_bytes = UINT64_MAX, .workers = 1});
  Shared shared;
  auto [ours, theirs] = ipc::socket_pair(SOCK_STREAM);
  Channel channel(shared, proto::AddClient(), std::move(theirs), ipc::duplicate(ledger.fd()), kGeometry);
  ipc::Link link(std::move(ours));
  channel.flush_notifications();
  ASSERT_TRUE(link.fill());
  ipc::Frame ready = link.next().value_or(ipc::Frame());
  const shm::Endpoint client(shm::Side::client, ready.fds.at(0), kGeometry, std::move(ready.fds.at(1)));
  EXPECT_FALSE(client.ready_in.writer_defers());

  const sched_param none{};
  ASSERT_EQ(::sched_setscheduler(0, SCHED_OTHER, &none), 0);
  for (int done = 0; done < WakePolicy::kSleepsPerDecision; ++done) {
    shared.wake_policy.woke_after(WakePolicy::kBriefSleep);
  }
  channel.flush_notifications();
  EXPECT_TRUE(client.ready_in.writer_defers());

  shared.wake_policy.woke_after(WakePolicy::kLongSleep);
  channel.flush_notifications();
  EXPECT_FALSE(client.ready_in.writer_defers());
}

}  // namespace
}  // namespace ssl2::worker
