#include "bindings/erlang/nif/face.h"

#include <array>

namespace ssl2::nif {
namespace {

constexpr unsigned kMaxRecordArity = 16;

}  // namespace

Face::Face(Env env, Term description) {
  const std::span<const Term> fields = get_tuple(env, description, 7);
  const auto atom = [&](std::size_t i) {
    expect(enif_is_atom(env, fields[i]) != 0);
    return fields[i];
  };
  record = atom(0);
  arity = static_cast<unsigned>(std::clamp<std::uint64_t>(get_uint(env, fields[1]), 2, kMaxRecordArity));
  data = atom(2);
  closed = atom(3);
  error = atom(4);
  passive = atom(5);
  errs_like_ssl = atom(6) == atoms.true_;
}

Term Face::wrap(Env env, Term resource) const {
  std::array<Term, kMaxRecordArity> fields{record, resource};
  std::fill_n(fields.begin() + 2, arity - 2, atoms.undefined);
  return enif_make_tuple_from_array(env, fields.data(), arity);
}

Term Face::shown(Env env, Term reason) const {
  if (!errs_like_ssl || reason != atoms.emsgsize) return reason;
  Term no_bytes = 0;
  enif_make_new_binary(env, 0, &no_bytes);
  return enif_make_tuple2(env, atoms.invalid_packet, no_bytes);
}

}  // namespace ssl2::nif
