#include "service/ledger/ledger.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <limits>
#include <optional>
#include <span>
#include <unordered_set>

#include "service/failure.h"

namespace ssl2::ledger {

using Cell = std::atomic<std::uint64_t>;

struct alignas(64) Totals {
  Cell connections;
  Cell memory_bytes;      // Apart from rings.
  Cell ring_bytes;        // Reserved, whether or not they have pages.
  Cell fingerprints_end;  // Those of the row's fingerprints that lie further on are all 0, which means free.
};

// During an upgrade two releases share this layout, so it can only grow at its end.
struct Page {
  Cell max_connections;
  Cell max_configurations;
  Cell max_memory_bytes;
  Cell workers;
  Cell rows_end;
  std::array<Totals, kRows> totals;
  std::array<std::array<Cell, kMaxConfigurations>, kRows> fingerprints;
};

static_assert(sizeof(Page) == 64 + kRows * (64 + kMaxConfigurations * 8));

namespace {

constexpr std::uint64_t kUnlimited = std::numeric_limits<std::uint64_t>::max();

// Without a file, the page is private.
std::shared_ptr<Page> map(const ipc::Fd& file) {
  const int flags = file ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* address = ::mmap(nullptr, sizeof(Page), PROT_READ | PROT_WRITE, flags, file.get(), 0);
  if (address == MAP_FAILED) ipc::throw_errno("cannot map a ledger");
  return {static_cast<Page*>(address), [](Page* page) { ::munmap(page, sizeof(Page)); }};
}

}  // namespace

struct Mapping {
  explicit Mapping(const ipc::Fd& ledger) : file(ipc::duplicate(ledger.get())), shared(map(file)), page(shared) {}

  ipc::Fd file;
  std::shared_ptr<Page> shared;
  std::shared_ptr<Page> page;  // Where charges are written: the shared page, a draft, or nowhere.
};

namespace {

std::uint64_t sum(const Page& page, Cell Totals::*column) {
  std::uint64_t total = 0;
  for (const Totals& row : std::span(page.totals).first(page.rows_end)) total += row.*column;
  return total;
}

std::span<Cell> fingerprints(Page& page, std::uint64_t row) {
  return std::span(page.fingerprints.at(row)).first(page.totals.at(row).fingerprints_end);
}

std::uint64_t distinct_fingerprints(Page& page) {
  std::unordered_set<std::uint64_t> seen{0};
  for (std::uint64_t row = 0; row < page.rows_end; ++row) {
    for (const Cell& fingerprint : fingerprints(page, row)) seen.insert(fingerprint);
  }
  return seen.size() - 1;
}

// Returns its place, or nothing if the row is full.
std::optional<std::uint32_t> record_fingerprint(Page& page, std::uint32_t row, std::uint64_t fingerprint) {
  const std::span<Cell> used = fingerprints(page, row);
  const auto index = static_cast<std::size_t>(std::ranges::find_if(used, std::logical_not()) - used.begin());
  if (index == kMaxConfigurations) return std::nullopt;
  page.fingerprints.at(row).at(index) = fingerprint | 1U;
  page.totals.at(row).fingerprints_end = std::max(used.size(), index + 1);
  return static_cast<std::uint32_t>(index);
}

void check_connections(const Page& page) {
  const std::uint64_t limit = page.max_connections;
  if (limit != kUnlimited && sum(page, &Totals::connections) > limit) throw_quota_reached("connections", limit);
}

// Rings cannot shrink. Those reserved before a reload lowered the quota must not lock the user out.
void check_memory(const Page& page) {
  const std::uint64_t limit = page.max_memory_bytes;
  if (limit == kUnlimited) return;
  const std::uint64_t rings = std::min(sum(page, &Totals::ring_bytes), limit / 2);
  if (sum(page, &Totals::memory_bytes) + rings > limit) throw_quota_reached("memory", limit);
}

class Entry {
 public:
  struct Amounts {
    std::uint64_t connections = 0;
    std::uint64_t memory_bytes = 0;
    std::uint64_t ring_bytes = 0;
  };

  Entry(std::shared_ptr<Mapping> mapping, std::uint32_t row, Amounts amounts,
        std::optional<std::uint32_t> fingerprint = {})
      : mapping_(std::move(mapping)), amounts_(amounts), fingerprint_(fingerprint), row_(row) {
    Totals& totals = mapping_->page->totals.at(row_);
    totals.connections += amounts_.connections;
    totals.memory_bytes += amounts_.memory_bytes;
    totals.ring_bytes += amounts_.ring_bytes;
  }
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() {
    if (!mapping_->page) return;
    Totals& totals = mapping_->page->totals[row_];
    totals.connections -= amounts_.connections;
    totals.memory_bytes -= amounts_.memory_bytes;
    totals.ring_bytes -= amounts_.ring_bytes;
    if (fingerprint_) mapping_->page->fingerprints[row_][*fingerprint_] = 0;
  }

 private:
  std::shared_ptr<Mapping> mapping_;
  Amounts amounts_;
  std::optional<std::uint32_t> fingerprint_;  // Its place in the row.
  std::uint32_t row_;
};

}  // namespace

Ledger::Ledger() : file_(::memfd_create("ssl2-ledger", MFD_CLOEXEC)) {
  if (!file_ || ::ftruncate(file_.get(), sizeof(Page)) != 0) ipc::throw_errno("cannot make a ledger");
  page_ = map(file_);
}

Ledger::Ledger(ipc::Fd file) : file_(std::move(file)), page_(map(file_)) {}

void Ledger::set_limits(const Limits& limits) {
  page_->max_connections = limits.connections;
  page_->max_configurations = limits.tls_configurations;
  page_->max_memory_bytes = limits.memory_bytes;
  page_->workers = std::max<std::uint64_t>(limits.workers, 1);
}

void Ledger::clear_row(std::uint32_t row) {
  Totals& totals = page_->totals.at(row);
  totals.connections = 0;
  totals.memory_bytes = 0;
  totals.ring_bytes = 0;
  totals.fingerprints_end = 0;
}

std::uint64_t Ledger::memory_bytes() const {
  return sum(*page_, &Totals::memory_bytes) + sum(*page_, &Totals::ring_bytes);
}

Row::Row(const ipc::Fd& ledger, std::uint32_t row) : mapping_(std::make_shared<Mapping>(ledger)), row_(row) {
  if (row >= kRows) throw Failure(proto::Error::INTERNAL, "the ledger has no such row");
  std::uint64_t end = mapping_->page->rows_end;
  while (end <= row && !mapping_->page->rows_end.compare_exchange_weak(end, row + 1)) {
  }
}

Row Row::draft(const ipc::Fd& ledger, std::uint32_t row) {
  Row made(ledger, row);
  Page& page = *(made.mapping_->page = map({}));
  page.max_connections = page.max_configurations = page.max_memory_bytes = kUnlimited;
  page.workers = 1;
  return made;
}

void Row::publish() const {
  const std::shared_ptr<Page> draft = std::exchange(mapping_->page, mapping_->shared);
  std::ranges::transform(fingerprints(*draft, row_), mapping_->page->fingerprints.at(row_).begin(),
                         [](const Cell& cell) { return cell.load(); });
  for (const auto column :
       {&Totals::connections, &Totals::memory_bytes, &Totals::ring_bytes, &Totals::fingerprints_end}) {
    mapping_->page->totals.at(row_).*column = (draft->totals.at(row_).*column).load();
  }
}

void Row::give_up() const { mapping_->page.reset(); }

int Row::ledger_fd() const { return mapping_->file.get(); }

Charge Row::charge_connection() const {
  auto entry =
      std::make_shared<Entry>(mapping_, row_, Entry::Amounts{.connections = 1, .memory_bytes = kConnectionBytes});
  check_connections(*mapping_->page);
  check_memory(*mapping_->page);
  return entry;
}

Charge Row::charge_configuration(std::uint64_t fingerprint, std::uint64_t bytes) const {
  const std::optional<std::uint32_t> place = record_fingerprint(*mapping_->page, row_, fingerprint);
  auto entry = std::make_shared<Entry>(mapping_, row_, Entry::Amounts{.memory_bytes = bytes}, place);
  const std::uint64_t limit = mapping_->page->max_configurations;
  if (limit != kUnlimited && (!place || distinct_fingerprints(*mapping_->page) > limit)) {
    throw_quota_reached("tls_configurations", limit);
  }
  check_memory(*mapping_->page);
  return entry;
}

Charge Row::charge_memory(std::uint64_t bytes) const {
  auto entry = std::make_shared<Entry>(mapping_, row_, Entry::Amounts{.memory_bytes = bytes});
  check_memory(*mapping_->page);
  return entry;
}

// The margin is an eighth of a share and half a connection, so that connections which come and go rarely cross it.
bool Row::is_busier_than_others() const {
  const std::uint64_t total = sum(*mapping_->page, &Totals::connections);
  const std::uint64_t workers = mapping_->page->workers;
  return mapping_->page->totals.at(row_).connections * workers > total + total / 8 + workers / 2;
}

// A VM takes about a quarter of what is left, over all its channels, so that later ones find something too.
std::pair<Charge, std::uint64_t> Row::reserve_rings(std::uint64_t wanted_bytes) const {
  const std::uint64_t limit = mapping_->page->max_memory_bytes;
  const auto left = [](std::uint64_t most, std::uint64_t used) { return most - std::min(most, used); };
  const std::uint64_t for_rings = std::min(limit / 2, left(limit, sum(*mapping_->page, &Totals::memory_bytes)));
  const std::uint64_t available = left(for_rings, sum(*mapping_->page, &Totals::ring_bytes));
  const std::uint64_t bytes = std::min(wanted_bytes, available / (4 * mapping_->page->workers));
  return {std::make_shared<Entry>(mapping_, row_, Entry::Amounts{.ring_bytes = bytes}), bytes};
}

void throw_quota_reached(const std::string& quota, std::uint64_t limit) {
  const std::string setting = quota + " = " + std::to_string(limit);
  throw Failure(proto::Error::QUOTA, "this user has used up its quota in the engine's configuration: " + setting,
                quota);
}

}  // namespace ssl2::ledger
