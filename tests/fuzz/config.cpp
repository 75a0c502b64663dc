// Any text is either a configuration within the documented ranges, or is refused with its file and line.

#include "service/config/config.h"

#include <cctype>

#include "tests/fuzz/fuzz.h"

namespace ssl2::fuzz {
namespace {

void check(const config::Config& parsed) {
  require(parsed.workers.value_or(1) >= 1 && parsed.workers.value_or(1) <= config::kMaxWorkers, "workers are in range");
  require(parsed.spin_microseconds.value_or(0) <= config::kMaxSpinMicroseconds, "the spin is in range");
  require(parsed.drain.count() >= 0 && parsed.ticket_rotation.count() > 0, "times are in range");
  require(parsed.socket.starts_with('/') && parsed.socket.find('\0') == std::string::npos, "the socket is a path");
  for (const config::Rule& rule : parsed.rules) {
    require(rule.user.has_value() != rule.group.has_value(), "a rule names a user or a group");
    for (const config::PortRange ports : rule.ports) {
      require(ports.first <= ports.last && ports.last <= UINT16_MAX, "ports are in range");
    }
  }
}

}  // namespace
}  // namespace ssl2::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ssl2;
  try {
    fuzz::check(config::parse({reinterpret_cast<const char*>(data), size}, "/e.toml"));
  } catch (const std::runtime_error& error) {
    const std::string_view text = error.what();
    fuzz::require(text.starts_with("/e.toml:") && std::isdigit(text.at(8)) != 0, "a refusal names the file and line");
  }
  return 0;
}
