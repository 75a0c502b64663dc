#include "service/ctl/embedded.h"

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

#include "service/config/config.h"

namespace ssl2::ctl {
namespace {

std::string read_proc(pid_t pid, const char* name) {
  std::ostringstream text;
  text << std::ifstream("/proc/" + std::to_string(pid) + "/" + name).rdbuf();
  return text.str();
}

// The state and the parent follow the name, which is in parentheses and may hold any byte. 0 if it has gone.
pid_t parent_of(pid_t pid) {
  const std::string stat = read_proc(pid, "stat");
  char state = 0;
  pid_t parent = 0;
  std::istringstream(stat.substr(stat.rfind(')') + 1)) >> state >> parent;
  return parent;
}

bool is_embedded_engine(pid_t pid) {
  using namespace std::string_view_literals;
  return read_proc(pid, "cmdline").find("\0--embedded\0"sv) != std::string::npos;
}

// A name is listed for its listening socket, and again for each connection.
std::set<std::string> socket_names() {
  std::set<std::string> names;
  std::ifstream table("/proc/net/unix");
  for (std::string word; table >> word;) {
    if (word.starts_with(config::kEmbeddedSocketPrefix)) names.insert(word);
  }
  return names;
}

}  // namespace

// A VM starts its programs through one helper process. An engine that has outlived its VM no longer listens.
std::vector<EmbeddedEngine> find_embedded_engines() {
  std::vector<EmbeddedEngine> engines;
  for (const std::string& name : socket_names()) {
    pid_t supervisor = 0;
    std::istringstream(name.substr(std::string_view(config::kEmbeddedSocketPrefix).size())) >> supervisor;
    if (is_embedded_engine(supervisor)) engines.push_back({parent_of(parent_of(supervisor)), supervisor, name});
  }
  std::ranges::stable_sort(engines, {}, &EmbeddedEngine::vm);
  return engines;
}

}  // namespace ssl2::ctl
