#pragma once

#include "bindings/erlang/nif/terms.h"

namespace ssl2::nif {

// A map that every process can read one value of without copying the rest, and that lives for as long as any holds it.
class SharedMap {
 public:
  explicit SharedMap(Term map) : map_(enif_make_copy(env_.get(), map)) {}

  // {ok, Value} or `error'. Nothing changes after construction, so any thread may call it.
  Term find(Env env, Term key) const {
    Term value = 0;
    if (enif_get_map_value(env_.get(), map_, key, &value) == 0) return atoms.error;
    return make_ok(env, enif_make_copy(env, value));
  }

 private:
  OwnEnv env_ = new_env();
  Term map_;
};

}  // namespace ssl2::nif
