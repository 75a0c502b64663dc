#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace ssl2::supervisor {

// The cores' worth of time, rounded up, that this process's cgroups and their ancestors allow, in version 1 or 2.
// `root` is where the file system starts.
std::optional<std::uint64_t> cgroup_cpu_limit(const std::filesystem::path& root = "/");

}  // namespace ssl2::supervisor
