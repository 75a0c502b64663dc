#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace ssl2::ctl {

struct EmbeddedEngine {
  pid_t vm;
  pid_t supervisor;
  std::string socket;  // Any user can bind such a name, so whoever connects must check who answers.
};

// Lists the embedded engines in this network namespace. It only reads /proc.
std::vector<EmbeddedEngine> find_embedded_engines();

}  // namespace ssl2::ctl
