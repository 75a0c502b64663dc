#include "service/worker/account.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "service/failure.h"
#include "shm/segment.h"

namespace ssl2::worker {
namespace {

// Kept from connections, so that a worker which is full can still take a listener or a VM from the supervisor.
constexpr rlim_t kSpareDescriptors = 64;

// What the memory quota counts for a compiled configuration: parsed certificates are larger than their encoding.
constexpr std::uint64_t kConfigurationBytes = std::uint64_t{16} << 10U;
constexpr std::uint64_t kBytesPerEncodedByte = 4;

// The kernel hands out the lowest free number, so a probe shows how near the limit is.
bool is_short_of_descriptors(const ipc::Fd& any) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const auto lowest_free = static_cast<rlim_t>(ipc::duplicate(any.get()).get());
  return lowest_free >= limit.rlim_cur - std::min(kSpareDescriptors, limit.rlim_cur / 4);
}

}  // namespace

Account::Account(const proto::AddClient& client, const ipc::Fd& ledger, shm::Geometry wanted)
    : client_(client.client()), uid_(client.uid()), row_(ledger, client.ledger_row()), geometry_(wanted) {
  auto [charge, both_lanes_bytes] = row_.reserve_rings(2 * wanted.budget_bytes);
  rings_ = std::move(charge);
  geometry_.budget_bytes = both_lanes_bytes / 2;
  segment_ = shm::Segment::create(geometry_);
}

void Account::check_room_for_connection() const {
  static_cast<void>(charge_connection());
  if (is_short_of_descriptors(segment_)) throw Failure(posix_error(EMFILE, "the engine's worker is full"));
}

ledger::Charge Account::charge_configuration(const std::string& encoded) const {
  const std::uint64_t fingerprint = std::hash<std::string>()(encoded) + 2 * client_;
  return row_.charge_configuration(fingerprint, kConfigurationBytes + kBytesPerEncodedByte * encoded.size());
}

proto::ChannelUsage Account::take_usage() {
  proto::ChannelUsage usage;
  usage.set_client(client_);
  usage.set_uid(uid_);
  usage.mutable_counters()->Swap(&counters_);
  struct stat segment {};
  ::fstat(segment_.get(), &segment);
  usage.mutable_holdings()->set_ring_bytes(static_cast<std::uint64_t>(segment.st_blocks) * S_BLKSIZE);
  return usage;
}

std::uint64_t resident_bytes() {
  std::uint64_t mapped_pages = 0;
  std::uint64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
}

}  // namespace ssl2::worker
