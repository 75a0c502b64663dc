#include "bindings/erlang/nif/api.h"

namespace ssl2::nif {
namespace {

constexpr unsigned kOwnArity = 2;
constexpr unsigned kArityBeforeOtp28 = 3;

}  // namespace

Api::Api(Env env, Term description) {
  const std::span<const Term> fields = get_tuple(env, description, 7);
  const auto atom = [&](std::size_t i) {
    expect(enif_is_atom(env, fields[i]) != 0);
    return fields[i];
  };
  record = atom(0);
  arity = static_cast<unsigned>(get_uint(env, fields[1]));
  data = atom(2);
  closed = atom(3);
  error = atom(4);
  passive = atom(5);
  has_ssl_errors = atom(6) == atoms.true_;
}

// The same term as ssl2_api:wrap/2 makes.
Term Api::wrap(Env env, Term resource) const {
  if (arity == kOwnArity) return enif_make_tuple2(env, record, resource);
  static const Term inet = enif_make_atom(env, "$inet");
  static const Term module = enif_make_atom(env, "ssl2_port");
  static const Term gen_tcp = enif_make_atom(env, "gen_tcp");
  const Term port = enif_make_tuple3(env, inet, module, resource);
  const Term none = atoms.undefined;
  if (arity == kArityBeforeOtp28) {
    return enif_make_tuple3(env, record, enif_make_tuple4(env, gen_tcp, port, none, none), resource);
  }
  return enif_make_tuple8(env, record, port, none, none, gen_tcp, none, none, resource);
}

Term Api::error_reason(Env env, Term reason) const {
  if (!has_ssl_errors || reason != atoms.emsgsize) return reason;
  Term no_bytes = 0;
  enif_make_new_binary(env, 0, &no_bytes);
  return enif_make_tuple2(env, atoms.invalid_packet, no_bytes);
}

}  // namespace ssl2::nif
