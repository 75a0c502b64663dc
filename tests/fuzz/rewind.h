// A handshake for each input would take most of a fuzzer's time. So BoringSSL allocates from an arena in which nothing
// is freed, and its connections are put back byte for byte.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

namespace ssl2::fuzz {

class Snapshot {
 public:
  // Keeps all that BoringSSL allocates during `build`. Take every snapshot before the first rewind.
  explicit Snapshot(const std::function<void()>& build);

  // Restores that, and forgets all that was allocated since the last snapshot.
  void rewind() const;

 private:
  std::size_t start_;
  std::vector<std::byte> bytes_;
};

}  // namespace ssl2::fuzz
