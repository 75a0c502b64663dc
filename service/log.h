#pragma once

#include <string_view>

// One line to stderr per call. The text goes through printable(), so a peer cannot forge a line.
namespace ssl2::log {

enum class Level { kInfo, kWarning, kError };

// Lines below this level are dropped.
void set_level(Level level);

void info(std::string_view text);
void warning(std::string_view text);
void error(std::string_view text);

}  // namespace ssl2::log
