#include "service/worker/sweeper.h"

namespace ssl2::worker {

void Sweeper::start() {
  timer_.start(std::chrono::seconds(1), [this] { sweep(); });
}

void Sweeper::sweep() {
  heap_.note_peak(pool_.resident_bytes());
  guard_([this] {
    for (const shm::Slot slot : pool_.holders()) {
      if (Stream* stream = streams_.occupant(slot)) stream->sweep();
    }
  });
  punch();
}

// Blocks are punched a few at a time, so that the worker serves traffic in between.
void Sweeper::punch() {
  if (pool_.punch_some()) return timer_.start({}, [this] { punch(); });
  heap_.trim_if_shrunk(pool_.resident_bytes());
  if (pool_.end_sweep()) start();
}

}  // namespace ssl2::worker
