#include "service/supervisor/cpu_limit.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace ssl2::supervisor {
namespace {

namespace fs = std::filesystem;

enum class Version : std::uint8_t { k1, k2 };

struct Mount {
  Version version;
  fs::path cgroup;  // The one that is at `point`. A container may see only its own part of the tree.
  fs::path point;
};

bool lists_cpu(const std::string& controllers) { return ("," + controllers + ",").find(",cpu,") != std::string::npos; }

// The kernel writes a space, a tab, a line end or a backslash as a backslash and three octal digits.
std::string unescape(std::string text) {
  for (auto at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 1)) {
    text.replace(at, 4, 1, static_cast<char>(std::stoi(text.substr(at + 1, 3), nullptr, 8)));
  }
  return text;
}

// A line is "ID PARENT DEVICE ROOT POINT OPTIONS [TAG...] - TYPE SOURCE OPTIONS".
std::vector<Mount> cpu_mounts(const fs::path& root) {
  std::vector<Mount> mounts;
  std::ifstream file(root / "proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::string skipped;
    std::string cgroup;
    std::string point;
    std::string type;
    words >> skipped >> skipped >> skipped >> cgroup >> point;
    while (words >> skipped && skipped != "-") {
    }
    words >> type;
    if (type != "cgroup2" && (type != "cgroup" || !lists_cpu(line.substr(line.rfind(' ') + 1)))) continue;
    mounts.push_back({type == "cgroup" ? Version::k1 : Version::k2, unescape(cgroup),
                      root / fs::path(unescape(point)).relative_path()});
  }
  return mounts;
}

// A line is "ID:CONTROLLERS:PATH", and version 2 names no controllers.
fs::path own_cgroup(const fs::path& root, Version version) {
  std::ifstream file(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, path)) {
    if (version == Version::k1 ? lists_cpu(controllers) : controllers.empty()) return path;
  }
  return {};
}

// Without a limit the quota is -1 or "max", which is read as 0.
std::optional<std::uint64_t> limit_in(const fs::path& folder, Version version) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (version == Version::k1) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  } else {
    std::ifstream(folder / "cpu.max") >> quota >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return (quota - 1) / period + 1;
}

}  // namespace

std::optional<std::uint64_t> cgroup_cpu_limit(const fs::path& root) {
  std::optional<std::uint64_t> lowest;
  for (const Mount& mount : cpu_mounts(root)) {
    const fs::path below = own_cgroup(root, mount.version).lexically_relative(mount.cgroup);
    if (below.empty() || *below.begin() == "..") continue;
    fs::path folder = mount.point;
    for (const fs::path& name : "." / below) {
      const std::optional<std::uint64_t> limit = limit_in(folder /= name, mount.version);
      if (limit) lowest = std::min(*limit, lowest.value_or(*limit));
    }
  }
  return lowest;
}

}  // namespace ssl2::supervisor
