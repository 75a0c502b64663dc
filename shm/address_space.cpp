#include "shm/address_space.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>

namespace ssl2::shm {
namespace {

// The rest is for the heap, and for the segments that overlap these while workers are replaced.
constexpr std::uint64_t kSpareOneIn = 4;

}  // namespace

std::uint64_t spare_address_space() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
    return std::numeric_limits<std::uint64_t>::max();
  }
  std::uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const std::uint64_t used = pages * static_cast<std::uint64_t>(::getpagesize());
  return (limit.rlim_cur - std::min<std::uint64_t>(limit.rlim_cur, used)) / kSpareOneIn;
}

}  // namespace ssl2::shm
