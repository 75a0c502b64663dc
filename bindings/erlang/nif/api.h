#pragma once

#include "bindings/erlang/nif/terms.h"

namespace ssl2::nif {

// The API through which a socket was opened, which decides its tuple and the tags of its messages: see ssl2_api.erl.
struct Api {
  Api(Env env, Term description);

  [[nodiscard]] Term wrap(Env env, Term resource) const;
  [[nodiscard]] Term error_reason(Env env, Term reason) const;

  Term record;
  unsigned arity;
  Term data;
  Term closed;
  Term error;
  Term passive;
  bool has_ssl_errors;  // No closed message follows an error message, and a bad packet has another name.
};

}  // namespace ssl2::nif
