#pragma once

#include <memory>

#include "bindings/erlang/nif/terms.h"

namespace ssl2::nif {

// A copy of a caller's reference that outlives the NIF call. An environment of its own would take 2.5 KiB for every
// socket with a waiting `recv', so each scheduler fills one with as many references as that has room for, and the last
// frees it.
class PooledReference {
 public:
  explicit PooledReference(Term reference) {
    // Never destroyed, since a thread may outlive this library.
    thread_local Batch& batch = *new Batch;
    if (batch.left == 0) batch = {new_env(), kPerEnvironment};
    --batch.left;
    env_ = batch.env;
    term_ = enif_make_copy(env_.get(), reference);
  }

  [[nodiscard]] bool is(Term reference) const { return enif_is_identical(term_, reference) != 0; }
  [[nodiscard]] Term copy_to(Env env) const { return enif_make_copy(env, term_); }

 private:
  static constexpr int kPerEnvironment = 48;
  struct Batch {
    std::shared_ptr<ErlNifEnv> env;
    int left = 0;
  };

  std::shared_ptr<ErlNifEnv> env_;
  Term term_;
};

}  // namespace ssl2::nif
