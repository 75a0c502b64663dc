#pragma once

#include "bindings/erlang/nif/terms.h"

namespace ssl2::nif {

// One direction's figures for getstat.
struct Traffic {
  std::uint64_t bytes = 0;
  std::uint64_t messages = 0;
  std::uint64_t largest = 0;

  void count(std::size_t size) {
    bytes += size;
    ++messages;
    largest = std::max<std::uint64_t>(largest, size);
  }

  [[nodiscard]] Term term(Env env) const {
    return enif_make_tuple3(env, enif_make_uint64(env, bytes), enif_make_uint64(env, messages),
                            enif_make_uint64(env, largest));
  }
};

}  // namespace ssl2::nif
