#include "service/worker/reports.h"

#include <unistd.h>

#include <fstream>
#include <set>

#include "schemas/release.h"
#include "service/tls/library.h"

namespace ssl2::worker {
namespace {

// A long list must not hold up the worker's traffic.
constexpr std::uint32_t kSlotsPerPage = 256;

std::uint64_t resident_bytes() {
  std::uint64_t mapped_pages = 0;
  std::uint64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
}

}  // namespace

proto::Report ready_report() {
  proto::Report report;
  proto::WorkerReady& ready = *report.mutable_ready();
  ready.set_release(kRelease);
  ready.set_oldest_protocol(kOldestProtocol);
  ready.set_newest_protocol(kNewestProtocol);
  ready.set_tls_library(tls::describe_library());
  ready.set_handover_format(handover::kFormat);
  return report;
}

proto::Report end_report(ClientId client) {
  proto::Report report;
  report.set_channel_ended(client);
  return report;
}

proto::Report missed_report(const proto::GrantListener& order) {
  proto::Report report;
  *report.mutable_grant_missed() = order;
  return report;
}

proto::Report moved_report() {
  proto::Report report;
  report.mutable_moved();
  return report;
}

proto::Report pause_report(std::chrono::steady_clock::time_point paused_at) {
  const auto pause = std::chrono::ceil<std::chrono::milliseconds>(std::chrono::steady_clock::now() - paused_at);
  proto::Report report;
  report.set_paused_milliseconds(pause.count());
  return report;
}

proto::Report not_moved_report(const std::string& why) {
  proto::Report report;
  report.set_not_moved(why);
  return report;
}

proto::Report usage_report(Channels channels) {
  proto::Report report;
  for (const auto& channel : channels) *report.mutable_usage()->add_channels() = channel->take_usage();
  report.mutable_usage()->set_resident_bytes(resident_bytes());
  return report;
}

proto::Report connections_report(Channels channels, const proto::ConnectionCursor& from) {
  proto::Report report;
  proto::ConnectionPage& page = *report.mutable_connections();
  std::set<ClientId> later;
  for (const auto& channel : channels) {
    if (channel->client() > from.vm()) later.insert(channel->client());
    if (channel->client() == from.vm() && channel->list_connections(from.slot(), from.slot() + kSlotsPerPage, page)) {
      page.mutable_next()->set_vm(from.vm());
      page.mutable_next()->set_slot(from.slot() + kSlotsPerPage);
    }
  }
  if (!page.has_next() && !later.empty()) page.mutable_next()->set_vm(*later.begin());
  return report;
}

}  // namespace ssl2::worker
