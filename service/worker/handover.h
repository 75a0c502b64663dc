// How a worker gives all that it has to its successor in an upgrade. takeover.h has the other side.
//
// The commit decides who owns the keys. The successor uses nothing until it has read the commit, and this worker uses
// nothing once it has sent it. If the send fails or never happens, this worker goes on as before.
#pragma once

#include "service/handover/state_transfer.h"
#include "service/worker/channel.h"
#include "service/worker/config_saving.h"
#include "service/worker/heap_reserve.h"
#include "service/worker/retained_handshakes.h"

namespace ssl2::worker {

// The heap that a typical stream takes as a message.
inline constexpr std::size_t kMessageBytesPerStream = 1280;

void wipe_keys(saved::Worker& state);

class Handover {
 public:
  Handover(Shared& shared, std::vector<std::unique_ptr<Channel>>& channels, ipc::Fd successor);

  // Whether to call prepare(), which must happen between turns and outside any callback.
  [[nodiscard]] bool due() const { return due_; }
  // Sends ahead what the successor must compile. Returns true when it has caught up.
  bool prepare();
  // Serves nothing until it returns. Then it has committed, and gives the link to the supervisor that is ours now.
  // If this or prepare() throws, nothing has changed.
  ipc::Fd commit(const io::Peer& supervisor, handover::Clock::time_point paused_at);
  // After the commit: lets go of everything but the handshakes in progress.
  std::vector<std::unique_ptr<RetainedHandshakes>> let_go() noexcept;

 private:
  [[nodiscard]] std::size_t stream_count() const;
  // Returns false if there is nothing to compile.
  bool add_changes(saved::Preparation& into, handover::Outgoing& descriptors);
  void save(saved::Worker& into, handover::Outgoing& descriptors);
  void save_listeners(saved::Worker& into, handover::Outgoing& descriptors) const;
  std::pair<saved::Acceptance, handover::Incoming> receive_acceptance();

  Shared& shared_;
  std::vector<std::unique_ptr<Channel>>& channels_;
  handover::StateSocket successor_;
  io::Watch answer_;
  HeapReserve reserve_;
  ipc::Fd state_file_;
  bool due_ = true;
  int preparations_ = 0;
  Shared::SettingsOrders sent_orders_;
  std::set<std::uint64_t> sent_channels_;
  std::map<std::uint64_t, ConfigSaver> configs_;                     // By channel.
  std::map<Channel*, std::pair<ipc::Fd, ipc::Fd>> handshake_links_;  // Our end and the successor's.
};

}  // namespace ssl2::worker
