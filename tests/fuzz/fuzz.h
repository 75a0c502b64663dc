// What the fuzzers share. Each checks properties of its own, besides what the sanitizers see.
#pragma once

#include <fcntl.h>
#include <fuzzer/FuzzedDataProvider.h>

#include <cstdio>
#include <cstdlib>

namespace ssl2::fuzz {

using Input = FuzzedDataProvider;

inline void require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "It is not true that %s.\n", property);
  std::abort();
}

// Requires that its scope leaves no descriptor open. The kernel hands out low numbers first.
class DescriptorCheck {
 public:
  ~DescriptorCheck() { require(count() == before_, "every descriptor is closed"); }

 private:
  static int count() {
    int open = 0;
    for (int fd = 0; fd < 64; ++fd) open += ::fcntl(fd, F_GETFD) >= 0 ? 1 : 0;
    return open;
  }

  int before_ = count();
};

}  // namespace ssl2::fuzz
