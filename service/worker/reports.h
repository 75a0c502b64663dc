// What a worker tells its supervisor.
#pragma once

#include <chrono>
#include <memory>
#include <span>

#include "service/worker/channel.h"

namespace ssl2::worker {

using Channels = std::span<const std::unique_ptr<Channel>>;

proto::Report ready_report();
proto::Report end_report(ClientId client);
proto::Report missed_report(const proto::GrantListener& order);
proto::Report moved_report();
proto::Report pause_report(std::chrono::steady_clock::time_point paused_at);
proto::Report not_moved_report(const std::string& why);
// Resets the channels' counters.
proto::Report usage_report(Channels channels);
// One page, which holds connections of one client.
proto::Report connections_report(Channels channels, const proto::ConnectionCursor& from);

}  // namespace ssl2::worker
