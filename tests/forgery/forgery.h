// What a faulty process can write to a shared segment.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "shm/segment.h"

namespace ssl2::test {

enum class Field : std::uint8_t {
  written,
  block_start,
  block,  // The size class in the high half of the value, and the index in the low.
  wants_data,
  queued,
  held,
  consumed,
  wants_consumed,
  pushed,
  defers,
  asleep,
  entry,  // The one of the ready queue that has the slot's number.
  kMaxValue = entry,
};

inline constexpr auto kFieldNames =
    std::to_array<std::string_view>({"written", "block_start", "block", "wants_data", "queued", "held", "consumed",
                                     "wants_consumed", "pushed", "defers", "asleep", "entry"});

void forge(const shm::Lane& lane, shm::Slot slot, Field field, std::uint64_t value);

}  // namespace ssl2::test
