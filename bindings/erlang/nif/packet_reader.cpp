#include "bindings/erlang/nif/packet_reader.h"

#include <array>

namespace ssl2::nif {
namespace {

using Kind = PacketReader::Next::Kind;

// A list takes 16 bytes for each one, so longer ones are built in Erlang, which can yield.
constexpr std::size_t kLongestList = 8192;
constexpr std::size_t kListCellBytes = 16;
constexpr std::size_t kFirstUndecodedBytes = 1024;

PacketReader::Next unfinished(InputBuffer::Gathered gathered) {
  return {gathered == InputBuffer::Gathered::incomplete ? Kind::incomplete : Kind::out_of_budget};
}

}  // namespace

bool PacketReader::set(Env env, Term name, Term value) {
  if (name == atoms.packet) {
    const bool is_ours = enif_is_atom(env, value) == 0;
    const std::uint64_t bytes = is_ours ? get_uint(env, value) : 0;
    expect(bytes <= 4);
    header_bytes_ = static_cast<unsigned>(bytes);
    decoder_ = is_ours ? std::nullopt : std::optional(value);
    in_headers_ = false;
  } else if (name == atoms.packet_size) {
    max_packet_ = get_uint(env, value);
  } else if (name == atoms.mode) {
    as_list_ = value == atoms.list;
  } else if (name == atoms.header) {
    list_prefix_ = static_cast<unsigned>(std::min<std::uint64_t>(get_uint(env, value), kLongestList));
  } else {
    return false;
  }
  invalidate_mark();
  return true;
}

Term PacketReader::settings(Env env) const {
  std::array keys{atoms.packet, atoms.packet_size, atoms.mode, atoms.header};
  std::array values{decoder_.value_or(enif_make_uint(env, header_bytes_)), enif_make_uint64(env, max_packet_),
                    as_list_ ? atoms.list : atoms.binary, enif_make_uint(env, list_prefix_)};
  Term map = 0;
  enif_make_map_from_arrays(env, keys.data(), values.data(), keys.size(), &map);
  return map;
}

PacketReader::Next PacketReader::next(Env env, std::size_t length, Budget& budget) {
  const Next found = peek(env, length, budget);
  if (found.kind == Kind::packet) commit(found.bytes, false);
  return found;
}

PacketReader::Next PacketReader::peek(Env env, std::size_t length, Budget& budget) {
  try {
    if (decoder_) return next_for_decoder(env, budget);
    if (header_bytes_ > 0) return next_framed(env, budget);
    if (length == 0) length = std::min(input.first_run(), as_list_ ? kLongestList : SIZE_MAX);
    return length == 0 ? Next{Kind::incomplete} : take(env, length, budget);
  } catch (const std::bad_alloc&) {
    return {Kind::error, atoms.enomem};
  }
}

PacketReader::Next PacketReader::next_framed(Env env, Budget& budget) {
  if (input.size() < header_bytes_) {
    const InputBuffer::Gathered gathered = input.gather(header_bytes_, budget);
    if (gathered != InputBuffer::Gathered::done) return unfinished(gathered);
  }
  std::array<std::byte, 4> header{};
  input.peek(std::span(header).last(header_bytes_));
  std::size_t length = 0;
  for (const std::byte byte : header) length = length << 8U | std::to_integer<std::size_t>(byte);
  if (max_packet_ != 0 && length > max_packet_) return {Kind::error, atoms.emsgsize};
  return take(env, length, budget);
}

// Each attempt to decode the same packet gets at least twice the bytes of the last, if that many have come.
PacketReader::Next PacketReader::next_for_decoder(Env env, Budget& budget) {
  const std::size_t worthwhile = std::min(input.size(), std::max(kFirstUndecodedBytes, 2 * needed_));
  const std::size_t in_one_piece = std::min(input.first_run(), worthwhile);
  const std::size_t least = std::max<std::size_t>(needed_, 1);
  return undecoded(env, in_one_piece >= least ? in_one_piece : std::max(least, worthwhile), budget);
}

PacketReader::Next PacketReader::take(Env env, std::size_t length, Budget& budget) {
  const std::size_t total = header_bytes_ + length;
  if (as_list_ && length > kLongestList) return undecoded(env, total, budget);
  const InputBuffer::Gathered gathered = input.gather(total, budget);
  if (gathered != InputBuffer::Gathered::done) return unfinished(gathered);
  return {Kind::packet, shape(env, input.binary(env, header_bytes_, length, budget), budget), total};
}

PacketReader::Next PacketReader::undecoded(Env env, std::size_t total, Budget& budget) {
  const InputBuffer::Gathered gathered = input.gather(total, budget);
  if (gathered != InputBuffer::Gathered::done) return unfinished(gathered);
  return {Kind::undecoded, enif_make_tuple5(env, atoms.decode, enif_make_uint64(env, mark_), make_bool(in_headers_),
                                            settings(env), input.binary(env, 0, total, budget))};
}

Term PacketReader::shape(Env env, Term binary, Budget& budget) const {
  if (!as_list_ && list_prefix_ == 0) return binary;
  const Bytes bytes = get_bytes(env, binary);
  std::size_t cells = as_list_ ? bytes.size() : std::min<std::size_t>(list_prefix_, bytes.size());
  budget.spend(cells * kListCellBytes);
  const bool has_tail = !as_list_ && cells == list_prefix_;
  Term list = has_tail ? enif_make_sub_binary(env, binary, cells, bytes.size() - cells) : enif_make_list(env, 0);
  while (cells > 0)
    list = enif_make_list_cell(env, enif_make_uint(env, std::to_integer<unsigned>(bytes[--cells])), list);
  return list;
}

void PacketReader::commit(std::size_t consumed, bool in_headers) {
  input.skip(consumed);
  traffic.count(consumed);
  in_headers_ = in_headers;
  invalidate_mark();
}

void PacketReader::invalidate_mark() {
  ++mark_;
  needed_ = 0;
}

}  // namespace ssl2::nif
