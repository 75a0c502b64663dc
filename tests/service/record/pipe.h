#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "service/record/layer.h"

namespace ssl2::record::test {

inline ConstBytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string text_of(ConstBytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

// Ciphertext on its way in one direction, and the tickets that its writer has received.
class Pipe final : public Host {
 public:
  Pipe() = default;
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;

  Bytes append_ciphertext(std::size_t size) override {
    const std::size_t left = waiting_.size();
    if (left == 0) bytes_.clear();
    bytes_.resize(bytes_.size() + size);
    waiting_ = std::as_writable_bytes(std::span(bytes_)).last(left + size);
    return waiting_.last(size);
  }
  void on_ticket(ConstBytes message) override { tickets.push_back(text_of(message)); }

  Bytes& waiting() { return waiting_; }
  std::string take() { return text_of(std::exchange(waiting_, {})); }

  std::vector<std::string> tickets;

 private:
  std::string bytes_;
  Bytes waiting_;
};

struct Outcome {
  std::string plaintext;
  Reader::Status status = Reader::Status::needs_input;
};

// Gives a layer `piece` bytes of ciphertext and `room` bytes of room at a time. Each lies in an allocation of exactly
// its size, so that a sanitizer sees any step outside it.
inline Outcome feed(Layer& layer, std::string_view ciphertext, Host& host, std::size_t piece = SIZE_MAX,
                    std::size_t room = 2 * kMaxPlaintextBytes) {
  Outcome outcome;
  std::vector<std::byte> into(room);
  while (!ciphertext.empty() && outcome.status == Reader::Status::needs_input) {
    std::vector<std::byte> copy(std::min(piece, ciphertext.size()));
    std::memcpy(copy.data(), ciphertext.data(), copy.size());
    ciphertext.remove_prefix(copy.size());
    Bytes input = copy;
    do {
      const Reader::Read read = layer.read(input, into, host);
      outcome.plaintext += text_of(ConstBytes(into).first(read.bytes));
      outcome.status = read.status;
    } while (outcome.status == Reader::Status::needs_room);
  }
  return outcome;
}

}  // namespace ssl2::record::test
