#pragma once

#include "bindings/erlang/nif/input_buffer.h"
#include "bindings/erlang/nif/traffic.h"

namespace ssl2::nif {

// Cuts received bytes into packets. It frames raw data and 1, 2 and 4-byte headers itself. For other packet types, and
// for long lists, it returns the bytes undecoded, for erlang:decode_packet/3 and consumes nothing until the result is
// committed, so a process that dies or is overtaken in between loses nothing.
class PacketReader {
 public:
  struct Next {
    enum class Kind { packet, undecoded, out_of_budget, incomplete, error } kind;
    Term term = 0;          // The packet, the undecoded bytes, or the reason.
    std::size_t bytes = 0;  // How many bytes of the stream the packet takes.
  };

  PacketReader(const std::shared_ptr<shm::Endpoint>& channel, shm::Slot slot) : input(channel, slot) {}

  // Returns false if the option is not one of its own. The value has been checked in Erlang.
  bool set(Env env, Term name, Term value);
  [[nodiscard]] Term settings(Env env) const;
  [[nodiscard]] bool is_raw() const { return !decoder_ && header_bytes_ == 0; }
  [[nodiscard]] unsigned header_bytes() const { return header_bytes_; }

  // `length` is for raw data: 0 means what there is.
  Next next(Env env, std::size_t length, Budget& budget);
  // The same, but a packet stays until its bytes are committed.
  Next peek(Env env, std::size_t length, Budget& budget);

  // Undecoded bytes come as {decode, Mark, InHeaders, Settings, Bytes}. The mark becomes stale if anything is consumed
  // or set.
  [[nodiscard]] bool is_current(std::uint64_t mark) const { return mark == mark_; }
  void commit(std::size_t consumed, bool in_headers);
  // The undecoded bytes held no whole packet, which needs at least `bytes`.
  void need(std::size_t bytes) { needed_ = std::max(needed_, bytes); }

  InputBuffer input;
  Traffic traffic;

 private:
  Next next_framed(Env env, Budget& budget);
  Next next_for_decoder(Env env, Budget& budget);
  Next take(Env env, std::size_t length, Budget& budget);
  Next undecoded(Env env, std::size_t total, Budget& budget);
  Term shape(Env env, Term binary, Budget& budget) const;
  void invalidate_mark();

  std::optional<Term> decoder_;  // The packet type, if it is not ours.
  std::uint64_t mark_ = 0;
  std::size_t needed_ = 0;
  std::size_t max_packet_ = 0;
  unsigned header_bytes_ = 0;
  unsigned list_prefix_ = 0;  // The option `header'.
  bool as_list_ = false;
  bool in_headers_ = false;  // An HTTP start line has been read, and its headers have not ended.
};

}  // namespace ssl2::nif
