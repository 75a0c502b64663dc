#pragma once

#include <string>

#include "service/io/loop.h"

namespace ssl2::supervisor {

// The pipes between an embedded engine and the VM that started it.
class Lifeline {
 public:
  // `on_cut` runs when the VM closes standard input, which it also does by dying.
  Lifeline(io::Loop& loop, io::Callback on_cut);

  // Tells the VM where to attach.
  static void announce(const std::string& path);

 private:
  io::Watch input_;
};

}  // namespace ssl2::supervisor
