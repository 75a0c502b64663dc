#pragma once

#include <optional>

#include "service/config/users.h"
#include "service/supervisor/settings.h"

namespace ssl2::ssl2d {

struct CommandLine {
  std::optional<int> exit_status;  // Set if parsing has already said all there is to say.
  supervisor::Flags flags;
  bool check = false;
  bool worker = false;
  bool trial = false;
  std::optional<config::User> become;
};

CommandLine parse_command_line(int argc, char** argv);

}  // namespace ssl2::ssl2d
