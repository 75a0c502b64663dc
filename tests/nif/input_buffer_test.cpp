// The test stands in for the VM's allocator, which lets it write to a ring in the middle of a call that reads it.

#include "bindings/erlang/nif/input_buffer.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <functional>

#include "tests/shm/ends.h"

namespace {

std::function<void()>& at_next_allocation() {
  static std::function<void()> action;
  return action;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
int enif_alloc_binary(std::size_t size, ErlNifBinary* binary) {
  if (const auto action = std::exchange(at_next_allocation(), {})) action();
  binary->data = new unsigned char[size];
  return 1;
}
void enif_release_binary(ErlNifBinary* binary) { delete[] binary->data; }

// Nothing here uses a term.
ERL_NIF_TERM enif_make_atom(ErlNifEnv*, const char*) { return 0; }
ErlNifEnv* enif_alloc_env() { std::abort(); }
void enif_free_env(ErlNifEnv*) { std::abort(); }
int enif_consume_timeslice(ErlNifEnv*, int) { std::abort(); }
ERL_NIF_TERM enif_make_binary(ErlNifEnv*, ErlNifBinary*) { std::abort(); }
ERL_NIF_TERM enif_make_copy(ErlNifEnv*, ERL_NIF_TERM) { std::abort(); }
unsigned char* enif_make_new_binary(ErlNifEnv*, std::size_t, ERL_NIF_TERM*) { std::abort(); }
ERL_NIF_TERM enif_make_sub_binary(ErlNifEnv*, ERL_NIF_TERM, std::size_t, std::size_t) { std::abort(); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-named-parameter)

namespace ssl2::nif {
namespace {

// `incomplete` would make the caller wait for a byte that may never come.
TEST(InputBuffer, FindsAPacketWhoseRestComesWhileItsStartIsMoved) {
  constexpr shm::Slot kSlot{0};
  constexpr std::size_t kStart = 10;
  shm::Wiring wiring({.slots = 1024, .budget_bytes = 0});
  shm::Endpoint engine = wiring.map(shm::Side::engine);
  InputBuffer input(client::map_channel(wiring.geometry, wiring.memfd, std::move(wiring.doorbell.first)), kSlot);
  shm::RingWriter ring(engine, kSlot);
  const auto write = [&ring](std::span<const std::byte> bytes) {
    ASSERT_EQ(ring.write(bytes), bytes.size());
    ring.publish();
  };
  const std::vector<std::byte> packet = shm::pattern(kSlot, 0, 3000);
  write(std::span(packet).first(kStart));
  at_next_allocation() = [&] { write(std::span(packet).subspan(kStart)); };

  Budget budget(nullptr);
  InputBuffer::Gathered gathered = input.gather(packet.size(), budget);
  if (gathered == InputBuffer::Gathered::out_of_budget) gathered = input.gather(packet.size(), budget);
  ASSERT_EQ(gathered, InputBuffer::Gathered::done);
  std::vector<std::byte> found(packet.size());
  input.peek(found);
  EXPECT_EQ(found, packet);
}

}  // namespace
}  // namespace ssl2::nif
