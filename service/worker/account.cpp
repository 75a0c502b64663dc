#include "service/worker/account.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <limits>

#include "service/failure.h"
#include "service/report/sums.h"
#include "shm/segment.h"

namespace ssl2::worker {
namespace {

// Connections may not use these descriptors, so that a worker which is full can still take a listener or a VM from the
// supervisor.
constexpr rlim_t kSpareDescriptors = 64;

// What the memory quota counts for a compiled configuration: parsed certificates are larger than their encoding.
constexpr std::uint64_t kConfigurationBytes = std::uint64_t{16} << 10U;
constexpr std::uint64_t kBytesPerEncodedByte = 4;

std::uint64_t compiled_bytes(const std::string& encoded) {
  return kConfigurationBytes + kBytesPerEncodedByte * encoded.size();
}

int first_spare_descriptor() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const rlim_t count = std::min<rlim_t>(limit.rlim_cur, std::numeric_limits<int>::max());
  return static_cast<int>(count - std::min(kSpareDescriptors, count / 4));
}

// The kernel hands out the lowest free number, so a probe shows how near the limit is.
// The limit is read again before a refusal, since an operator may have raised it.
bool is_short_of_descriptors(const ipc::Fd& any) {
  static int first_spare = first_spare_descriptor();
  if (::fcntl(first_spare - 1, F_GETFD) < 0) return false;
  first_spare = first_spare_descriptor();
  return ipc::duplicate(any.get()).get() >= first_spare;
}

}  // namespace

Account::Account(const proto::AddClient& client, const ipc::Fd& ledger, shm::Geometry wanted)
    : client_(client.client()), uid_(client.uid()), row_(ledger, client.ledger_row()), geometry_(wanted) {
  auto [charge, both_lanes_bytes] = row_.reserve_rings(2 * wanted.budget_bytes);
  rings_ = std::move(charge);
  geometry_.budget_bytes = both_lanes_bytes / 2;
  segment_ = shm::Segment::create(geometry_);
}

Account::Account(std::uint64_t client, std::uint32_t uid, ledger::Row row, shm::Geometry geometry, ipc::Fd segment)
    : client_(client),
      uid_(uid),
      row_(std::move(row)),
      rings_(row_.reserve_rings(2 * geometry.budget_bytes).first),
      geometry_(geometry),
      segment_(std::move(segment)) {}

ledger::Charge Account::charge_connection() const {
  ledger::Charge charge = row_.charge_connection();
  if (is_short_of_descriptors(segment_)) throw Failure(posix_error(EMFILE, "the engine's worker is full"));
  return charge;
}

ledger::Charge Account::charge_configuration(const std::string& encoded, const std::string& fingerprint) const {
  return row_.charge_configuration(std::hash<std::string>()(fingerprint) + 2 * client_, compiled_bytes(encoded));
}

ledger::Charge Account::charge_memory_for(const std::string& encoded) const {
  return row_.charge_memory(compiled_bytes(encoded));
}

void Account::add_listener(std::uint64_t listener, const std::function<bool(std::uint64_t)>& is_open) {
  if (tallies_.contains(listener)) return;
  std::erase_if(tallies_, [&](const auto& entry) {
    const auto& [id, tally] = entry;
    const bool is_over = id != kNoListener && tally.connections == 0 && !is_open(id);
    if (is_over) report::add(tallies_.at(kNoListener).counters, tally.counters);
    return is_over;
  });
}

proto::ChannelUsage Account::take_usage() {
  proto::ChannelUsage usage;
  usage.set_client(client_);
  usage.set_uid(uid_);
  for (auto& [listener, tally] : tallies_) {
    proto::ListenerUsage part;
    part.set_listener(listener);
    part.mutable_counters()->Swap(&tally.counters);
    part.set_connections(tally.connections);
    report::add(*usage.mutable_counters(), part.counters());
    usage.mutable_holdings()->set_connections(usage.holdings().connections() + tally.connections);
    if (listener != kNoListener) *usage.add_listeners() = std::move(part);
  }
  struct stat segment {};
  ::fstat(segment_.get(), &segment);
  usage.mutable_holdings()->set_ring_bytes(static_cast<std::uint64_t>(segment.st_blocks) * S_BLKSIZE);
  return usage;
}

}  // namespace ssl2::worker
