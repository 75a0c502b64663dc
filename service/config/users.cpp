#include "service/config/users.h"

#include <grp.h>
#include <pwd.h>

// NOLINTBEGIN(concurrency-mt-unsafe): the engine's processes have one thread each.
namespace ssl2::config {

std::optional<User> find_user(const std::string& name) {
  const passwd* entry = ::getpwnam(name.c_str());
  if (entry == nullptr) return std::nullopt;
  return User{entry->pw_uid, entry->pw_gid};
}

std::optional<gid_t> find_group(const std::string& name) {
  const group* entry = ::getgrnam(name.c_str());
  if (entry == nullptr) return std::nullopt;
  return entry->gr_gid;
}

std::string user_name(uid_t uid) {
  if (uid == kUnmappedUser) return "(not mapped in its user namespace)";
  const passwd* entry = ::getpwuid(uid);
  return entry == nullptr ? std::to_string(uid) : entry->pw_name;
}

}  // namespace ssl2::config
// NOLINTEND(concurrency-mt-unsafe)
