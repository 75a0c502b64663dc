#include "service/ledger/ledger.h"

#include <gtest/gtest.h>

#include <atomic>
#include <limits>
#include <thread>

#include "service/failure.h"

namespace ssl2::ledger {
namespace {

constexpr std::uint64_t kNone = std::numeric_limits<std::uint64_t>::max();

Row row_of(const Ledger& ledger, std::uint32_t row) { return {ipc::duplicate(ledger.fd()), row}; }

TEST(Ledger, RacingWorkersNeverPassTheQuota) {
  Ledger ledger;
  ledger.set_limits({1, kNone, kNone, 2});
  std::atomic<int> holders = 0;
  std::atomic<int> excesses = 0;
  const auto work = [&](std::uint32_t number) {
    const Row row = row_of(ledger, number);
    for (int granted = 0; granted < 2000;) {
      try {
        const Charge charge = row.charge_connection();
        ++granted;
        if (++holders > 1) ++excesses;
        std::this_thread::yield();
        --holders;
      } catch (const Failure&) {
        std::this_thread::yield();
      }
    }
  };
  std::thread other(work, 1);
  work(0);
  other.join();
  EXPECT_EQ(excesses, 0);
  EXPECT_EQ(ledger.memory_bytes(), 0U);
}

TEST(Ledger, RingsLeaveHalfOfTheMemoryForConnections) {
  constexpr std::uint64_t kConnections = 64;
  Ledger ledger;
  ledger.set_limits({kNone, kNone, 2 * kConnections * Row::kConnectionBytes, 1});
  const Row row = row_of(ledger, 0);
  std::vector<Charge> charges;
  while (charges.size() < 100) charges.push_back(row.reserve_rings(kNone).first);
  while (charges.size() < 100 + kConnections) charges.push_back(row.charge_connection());
  EXPECT_THROW(charges.push_back(row.charge_connection()), Failure);
}

TEST(Ledger, ALoweredQuotaStillAdmitsConnections) {
  Ledger ledger;
  ledger.set_limits({kNone, kNone, kNone, 1});
  const Row row = row_of(ledger, 0);
  std::vector<Charge> charges{row.reserve_rings(std::uint64_t{1} << 30U).first};
  ledger.set_limits({kNone, kNone, 2 * Row::kConnectionBytes, 1});
  charges.push_back(row.charge_connection());
  EXPECT_THROW(charges.push_back(row.charge_connection()), Failure);
}

TEST(Ledger, ARowCountsOnceWhileItChangesHands) {
  Ledger ledger;
  ledger.set_limits({1, 1, kNone, 1});
  const Row old = row_of(ledger, 0);
  std::vector<Charge> old_charges{old.charge_connection(), old.charge_configuration(2, 100)};
  const std::uint64_t bytes = ledger.memory_bytes();
  const Row successor = Row::draft(ipc::duplicate(ledger.fd()), 0);
  std::vector<Charge> charges{successor.charge_connection(), successor.charge_configuration(2, 100)};
  EXPECT_EQ(ledger.memory_bytes(), bytes);

  old.give_up();
  successor.publish();
  old_charges.clear();
  const Row other = row_of(ledger, 1);
  EXPECT_EQ(ledger.memory_bytes(), bytes);
  EXPECT_THROW(std::ignore = other.charge_connection(), Failure);
  EXPECT_THROW(std::ignore = other.charge_configuration(4, 100), Failure);

  charges.clear();
  EXPECT_EQ(ledger.memory_bytes(), 0);
  EXPECT_NO_THROW(std::ignore = other.charge_configuration(4, 100));
}

}  // namespace
}  // namespace ssl2::ledger
