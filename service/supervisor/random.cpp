#include "service/supervisor/random.h"

#include <unistd.h>

#include <cstring>

#include "ipc/fd.h"

namespace ssl2::supervisor {

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  if (::getentropy(bytes.data(), count) != 0) ipc::throw_errno("getentropy");
  return bytes;
}

std::uint64_t random_number() {
  std::uint64_t number = 0;
  std::memcpy(&number, random_bytes(sizeof number).data(), sizeof number);
  return number;
}

}  // namespace ssl2::supervisor
