// The NIF behind tests/erlang/support/test_segment.erl, which documents it.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <map>
#include <random>
#include <string>

#include "bindings/erlang/nif/terms.h"
#include "shm/ring_writer.h"
#include "tests/forgery/forgery.h"

namespace ssl2::test {
namespace {

using namespace nif;
using Arguments = const Term*;

struct Mapping {
  explicit Mapping(std::unique_ptr<shm::Endpoint> mapped) : endpoint(std::move(mapped)) {}

  std::unique_ptr<shm::Endpoint> endpoint;
  std::map<shm::Slot, shm::RingWriter> writers;
};

template <Term (*Function)(Env, Arguments)>
Term or_badarg(Env env, int /*count*/, Arguments arguments) try {
  return Function(env, arguments);
} catch (...) {
  return enif_make_badarg(env);
}

std::string atom_text(Env env, Term atom) {
  std::array<char, 32> text{};
  expect(enif_get_atom(env, atom, text.data(), text.size(), ERL_NIF_LATIN1) > 0);
  return text.data();
}

shm::Geometry geometry_from(Env env, Term term) {
  const auto sizes = get_tuple(env, term, 2);
  return {static_cast<std::uint32_t>(get_uint(env, sizes[0])), get_uint(env, sizes[1])};
}

int number_from(Env env, Term term) { return static_cast<int>(get_uint(env, term)); }
shm::Slot slot_from(Env env, Term handle) { return shm::Slot{static_cast<std::uint32_t>(get_uint(env, handle))}; }
shm::Endpoint& endpoint_from(Env env, Term term) { return *Resource<Mapping>::get(env, term).endpoint; }

Term create(Env env, Arguments arguments) {
  const shm::Geometry geometry = geometry_from(env, arguments[0]);
  const std::string seals = atom_text(env, arguments[1]);
  if (seals == "sealed") return enif_make_int(env, shm::Segment::create(geometry).release());
  ipc::Fd memfd(::memfd_create("test-segment", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  expect(::ftruncate(memfd.get(), static_cast<off_t>(geometry.segment_bytes())) == 0);
  const int everything = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL;
  if (seals == "read_only") expect(::fcntl(memfd.get(), F_ADD_SEALS, everything) == 0);
  return enif_make_int(env, memfd.release());
}

Term socket_pair(Env env, Arguments /*none*/) {
  auto [first, second] = ipc::socket_pair(SOCK_STREAM);
  return enif_make_tuple2(env, enif_make_int(env, first.release()), enif_make_int(env, second.release()));
}

Term close(Env env, Arguments arguments) {
  expect(::close(number_from(env, arguments[0])) == 0);
  return atoms.ok;
}

Term map(Env env, Arguments arguments) {
  const shm::Side side = atom_text(env, arguments[0]) == "client" ? shm::Side::client : shm::Side::engine;
  auto endpoint =
      std::make_unique<shm::Endpoint>(side, ipc::duplicate(number_from(env, arguments[2])),
                                      geometry_from(env, arguments[1]), ipc::duplicate(number_from(env, arguments[3])));
  return Resource<Mapping>::make(std::move(endpoint)).term(env);
}

Term write(Env env, Arguments arguments) {
  Mapping& mapping = Resource<Mapping>::get(env, arguments[0]);
  const shm::Slot slot = slot_from(env, arguments[1]);
  shm::RingWriter& ring = mapping.writers.try_emplace(slot, *mapping.endpoint, slot).first->second;
  const std::size_t count = ring.write(get_bytes(env, arguments[2]));
  ring.publish();
  mapping.endpoint->ready_out.wake_reader();
  return enif_make_uint64(env, count);
}

Term forge_field(Env env, Arguments arguments) {
  const shm::Endpoint& endpoint = endpoint_from(env, arguments[0]);
  const auto* name = std::ranges::find(kFieldNames, atom_text(env, arguments[2]));
  expect(name != kFieldNames.end());
  const auto field = static_cast<Field>(name - kFieldNames.begin());
  forge(field == Field::consumed ? endpoint.other : endpoint.own, slot_from(env, arguments[1]), field,
        get_uint(env, arguments[3]));
  endpoint.doorbell.ring();
  return atoms.ok;
}

Term notify(Env env, Arguments arguments) {
  shm::Endpoint& endpoint = endpoint_from(env, arguments[0]);
  endpoint.ready_out.push(slot_from(env, arguments[1]));
  endpoint.doorbell.ring();
  return atoms.ok;
}

// Most values are nearly right, because a wild one only gets the channel detached.
void scribble_once(shm::Endpoint& endpoint, shm::Slot slot, std::mt19937_64& random) {
  const shm::Lane& lane = random() % 2 == 0 ? endpoint.own : endpoint.other;
  const Field field = random() % 2 == 0 ? Field::written : static_cast<Field>(random() % kFieldNames.size());
  std::uint64_t value = lane.ring(slot).consumed + random() % shm::kBlockBytes.front();
  if (field == Field::written) value = std::max(value, lane.ring(slot).written.load());
  if (field == Field::consumed) value = lane.ring(slot).written;
  if (field == Field::block) value = (random() % shm::kBlockBytes.size()) << 32U | random() % 4;
  if (field == Field::pushed) value = lane.queue().pushed;
  if (field == Field::entry) value = index_of(slot);
  if (random() % 4096 == 0) value = random() >> (random() % 64);
  forge(lane, slot, field, value);
  lane.block({0, index_of(slot)})[random() % shm::kBlockBytes.front()] = static_cast<std::byte>(random());
  endpoint.ready_out.push(slot);
  endpoint.ready_out.wake_reader();
}

Term scribble(Env env, Arguments arguments) {
  shm::Endpoint& endpoint = endpoint_from(env, arguments[0]);
  const std::uint64_t slots = get_uint(env, arguments[1]);
  std::mt19937_64 random(get_uint(env, arguments[2]));
  for (std::uint64_t left = get_uint(env, arguments[3]); left > 0; --left) {
    scribble_once(endpoint, shm::Slot{static_cast<std::uint32_t>(random() % slots)}, random);
  }
  return atoms.ok;
}

int load(Env env, void** /*data*/, Term /*info*/) {
  atoms = Atoms(env);
  return Resource<Mapping>::declare(env, "mapping") ? 0 : 1;
}

ErlNifFunc functions[] = {
    {"create", 2, or_badarg<create>, 0}, {"socket_pair", 0, or_badarg<socket_pair>, 0},
    {"close", 1, or_badarg<close>, 0},   {"map", 4, or_badarg<map>, 0},
    {"write", 3, or_badarg<write>, 0},   {"forge", 4, or_badarg<forge_field>, 0},
    {"notify", 2, or_badarg<notify>, 0}, {"scribble", 4, or_badarg<scribble>, ERL_NIF_DIRTY_JOB_IO_BOUND},
};

}  // namespace
}  // namespace ssl2::test

#pragma GCC visibility push(default)
ERL_NIF_INIT(test_segment, ssl2::test::functions, ssl2::test::load, nullptr, nullptr, nullptr)
#pragma GCC visibility pop
