#include "ipc/unix_address.h"

#include <cstddef>
#include <system_error>

namespace ssl2::ipc {

UnixAddress::UnixAddress(const std::string& path)
    : size_(static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size())) {
  if (path.size() >= sizeof address_.sun_path) throw std::system_error(ENAMETOOLONG, std::generic_category(), path);
  address_.sun_family = AF_UNIX;
  path.copy(address_.sun_path, path.size());
  if (path.starts_with('@')) address_.sun_path[0] = '\0';
}

}  // namespace ssl2::ipc
