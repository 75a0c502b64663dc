#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

// Look-ups in the host's user database.
namespace ssl2::config {

struct User {
  uid_t uid;
  gid_t gid;

  bool operator==(const User&) const = default;
};

// Stands for a caller whose user this process's user namespace does not map. It is no user's id.
inline constexpr uid_t kUnmappedUser = static_cast<uid_t>(-1);

std::optional<User> find_user(const std::string& name);
std::optional<gid_t> find_group(const std::string& name);

// The number, if the user has no name.
std::string user_name(uid_t uid);

}  // namespace ssl2::config
