#pragma once

#include "shm/doorbell.h"
#include "shm/pool.h"
#include "shm/ready_queue.h"
#include "shm/segment.h"

namespace ssl2::shm {

// One side's view of a channel. It must outlive its rings' readers and writers.
struct Endpoint {
  // Throws Violation if the memfd does not fit the geometry.
  Endpoint(Side side, const ipc::Fd& memfd, Geometry geometry, ipc::Fd doorbell_socket)
      : Endpoint(side, Segment(memfd, geometry), std::move(doorbell_socket)) {}

  Endpoint(Side side, Segment mapping, ipc::Fd doorbell_socket)
      : segment(std::move(mapping)),
        own(segment.lane(side)),
        other(segment.lane(opposite(side))),
        doorbell(std::move(doorbell_socket)),
        pool(own),
        ready_out(own, doorbell),
        ready_in(other) {}

  // Starts both of a slot's rings at position 0. The engine does this before it hands the slot out.
  void reset(Slot slot) const {
    for (RingState* ring : {&own.ring(slot), &other.ring(slot)}) {
      ring->written = 0;
      ring->consumed = 0;
      ring->end_mark = 0;
      ring->wants_data = 0;
      ring->wants_consumed = 0;
    }
  }

  Segment segment;
  Lane own;
  Lane other;
  Doorbell doorbell;
  Pool pool;
  ReadyWriter ready_out;
  ReadyReader ready_in;
};

}  // namespace ssl2::shm
