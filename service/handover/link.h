// A peer's socket moves with the frames that are half sent or half received, so that the other end notices nothing.
#pragma once

#include "service/handover/state_transfer.h"
#include "service/io/peer.h"

namespace ssl2::handover {

saved::Link save(const io::Peer& peer, Outgoing& descriptors);
// Throws std::runtime_error.
io::Peer::Resumed restore(const saved::Link& link, Incoming& descriptors);

}  // namespace ssl2::handover
