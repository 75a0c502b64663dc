#include "benchmarks/native/wire.h"

#include <array>
#include <utility>

namespace ssl2::bench {
namespace {

constexpr std::uint16_t kX25519 = 29;
constexpr std::byte kEndMark{255};
constexpr std::size_t kSinkBufferBytes = 256 * 1024;
constexpr std::uint64_t kEchoStartBytes = 64;
constexpr std::uint64_t kLargestEcho = 1'000'000'000;

using Number = std::array<std::byte, 8>;
struct Greeting {
  Service service;
  Number size;
  std::array<std::byte, 2> receive_mode;  // This peer always blocks.
};
static_assert(sizeof(Greeting) == 11);

Number encode(std::uint64_t value) {
  Number bytes{};
  for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte, value >>= 8U) *byte = static_cast<std::byte>(value);
  return bytes;
}

std::uint64_t decode(const Number& bytes) {
  std::uint64_t value = 0;
  for (const std::byte byte : bytes) value = value << 8U | std::to_integer<std::uint64_t>(byte);
  return value;
}

void sink(Connection& connection) {
  const auto storage = std::make_unique_for_overwrite<std::array<std::byte, kSinkBufferBytes>>();
  std::uint64_t total = 0;
  while (const std::size_t count = connection.recv(*storage)) {
    total += count;
    if (storage->at(count - 1) == kEndMark) connection.send(encode(std::exchange(total, 0) - 1));
  }
}

// It holds no message's worth of memory while it waits.
void echo(Connection& connection, std::uint64_t size) {
  if (size == 0 || size > kLargestEcho) return;
  Bytes start(std::min(size, kEchoStartBytes));
  while (receive_all(connection, start)) {
    Bytes message = start;
    message.resize(size);
    if (!receive_all(connection, std::span(message).subspan(start.size()))) return;
    connection.send(message);
  }
}

}  // namespace

TlsOptions pinned_options() { return {.allow_tls12 = false, .groups = {kX25519}}; }

Bytes make_payload(std::size_t size) {
  Bytes payload(size);
  for (std::size_t index = 0; index < size; ++index) {
    payload[index] = static_cast<std::byte>(index % std::to_integer<std::size_t>(kEndMark));
  }
  return payload;
}

void greet(Connection& connection, Service service, std::size_t size) {
  const Greeting greeting{service, encode(size), {}};
  connection.send(std::as_bytes(std::span(&greeting, 1)));
  if (std::array<std::byte, 1> answer{}; !receive_all(connection, answer)) {
    throw std::runtime_error("the server did not answer the greeting");
  }
}

bool receive_all(Connection& connection, std::span<std::byte> into) {
  for (std::size_t done = 0; done < into.size();) {
    const std::size_t count = connection.recv(into.subspan(done));
    if (count == 0 && done == 0) return false;
    if (count == 0) throw std::runtime_error("the stream ended inside a message");
    done += count;
  }
  return true;
}

std::uint64_t end_stream(Connection& connection) {
  connection.send(std::span(&kEndMark, 1));
  Number count{};
  if (!receive_all(connection, count)) throw std::runtime_error("the server closed without counting");
  return decode(count);
}

void serve(Connection& connection) {
  Greeting greeting{};
  if (!receive_all(connection, std::as_writable_bytes(std::span(&greeting, 1)))) return;
  connection.send(std::as_bytes(std::span(&greeting.service, 1)));
  if (greeting.service == Service::sink) sink(connection);
  if (greeting.service == Service::echo) echo(connection, decode(greeting.size));
}

}  // namespace ssl2::bench
