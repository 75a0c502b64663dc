#pragma once

#include "bindings/erlang/nif/terms.h"

namespace ssl2::nif {

// How a socket looks in its messages: see ssl2_face.erl.
struct Face {
  Face(Env env, Term description);

  [[nodiscard]] Term wrap(Env env, Term resource) const;
  [[nodiscard]] Term shown(Env env, Term reason) const;

  Term record;
  unsigned arity;
  Term data;
  Term closed;
  Term error;
  Term passive;
  bool errs_like_ssl;  // No closed message follows an error message, and a bad packet has another name.
};

}  // namespace ssl2::nif
