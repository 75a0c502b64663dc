#include <benchmark/benchmark.h>

#include <array>
#include <cstdio>
#include <vector>

#include "benchmarks/micro/ring_pair.h"
#include "service/tls/session.h"

namespace ssl2::bench {
namespace {

std::string make_certificate_and_key() {
  const std::unique_ptr<FILE, int (*)(FILE*)> output(
      ::popen("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost "
              "-keyout - 2> /dev/null",
              "r"),
      ::pclose);
  std::array<char, 4096> pem{};
  const std::size_t size = output ? std::fread(pem.data(), 1, pem.size(), output.get()) : 0;
  if (size == 0) throw std::runtime_error("openssl made no certificate");
  return {pem.data(), size};
}

std::shared_ptr<const tls::Context> make_context(bool server) {
  static tls::Keyring keyring;
  static const std::string pem = make_certificate_and_key();
  constexpr std::uint32_t kX25519 = 29;
  proto::TlsConfig config;
  config.set_server(server);
  config.add_groups(kX25519);
  if (server) {
    proto::Credential& credential = *config.add_credentials();
    credential.add_certificates()->add_parts(pem);
    credential.mutable_key()->add_parts(pem);
  }
  return tls::compile(config, 0, keyring);
}

// One direction's ciphertext, where the worker has its batch buffers and the kernel.
struct Wire {
  std::span<std::byte> append(std::size_t size) {
    const std::size_t start = waiting.empty() ? 0 : waiting.data() - bytes.data();
    waiting = std::span(bytes).subspan(start, waiting.size() + size);
    return waiting.last(size);
  }

  std::vector<std::byte> bytes = std::vector<std::byte>(std::size_t{256} * 1024);
  std::span<std::byte> waiting;
};

class End final : public tls::SessionHost {
 public:
  End(std::shared_ptr<const tls::Context> context, Wire& in, Wire& out)
      : session(std::move(context), {}, *this), in_(in), out_(out) {}

  std::span<std::byte>& waiting_ciphertext() override { return in_.waiting; }
  std::span<std::byte> append_ciphertext(std::size_t size) override { return out_.append(size); }
  void notify(proto::TlsNotice /*notice*/) override {}

  bool advance_handshake() {
    proto::HandshakeProgress progress;
    const tls::Session::Step step = session.handshake(progress);
    if (step == tls::Session::Step::failed) throw std::runtime_error(session.error().text());
    return step == tls::Session::Step::established;
  }

  tls::Session session;

 private:
  Wire& in_;
  Wire& out_;
};

// A client and a server, after their handshake.
struct Sessions {
  Sessions() : client(context<false>(), down, up), server(context<true>(), up, down) {
    for (bool client_done = false, server_done = false; !client_done || !server_done;) {
      client_done = client_done || client.advance_handshake();
      server_done = server_done || server.advance_handshake();
    }
  }

  template <bool kServer>
  static const std::shared_ptr<const tls::Context>& context() {
    static const auto compiled = make_context(kServer);
    return compiled;
  }

  Wire up;
  Wire down;
  End client;
  End server;
};

void discard(shm::RingReader& reader) {
  reader.consume(reader.available());
  reader.release();
}

// Encrypts straight out of a ring. What a client would have copied into it is left as it is.
void seal(tls::Session& session, RingPair& ring, std::size_t size) {
  ring.writer.commit(ring.writer.reserve(size).first(size).size());
  ring.writer.publish();
  if (!session.write(ring.reader.peek())) throw std::runtime_error(session.error().text());
  discard(ring.reader);
}

// Decrypts straight into a ring.
void open(tls::Session& session, RingPair& ring, std::size_t size) {
  while (size > 0) {
    const tls::Session::Read read = session.read(ring.writer.reserve(size));
    if (read.bytes == 0) throw std::runtime_error("a record was lost");
    ring.writer.commit(read.bytes);
    size -= read.bytes;
  }
  ring.writer.publish();
  discard(ring.reader);
}

void record_path(benchmark::State& state, bool opening_too) {
  Sessions sessions;
  RingPair from;
  RingPair into;
  const auto size = static_cast<std::size_t>(state.range(0));
  for ([[maybe_unused]] auto turn : state) {
    seal(sessions.client.session, from, size);
    if (opening_too) open(sessions.server.session, into, size);
    sessions.up.waiting = {};
  }
  state.SetBytesProcessed(state.iterations() * state.range(0));
}
BENCHMARK_CAPTURE(record_path, seal, false)->Arg(100)->Arg(1400)->Arg(16384)->Arg(131072);
BENCHMARK_CAPTURE(record_path, seal_and_open, true)->Arg(100)->Arg(1400)->Arg(16384)->Arg(131072);

// Both ends, with no verification of the certificate.
void full_handshake(benchmark::State& state) {
  const Sessions warm_up;
  for ([[maybe_unused]] auto turn : state) const Sessions sessions;
  state.SetItemsProcessed(state.iterations());
}
BENCHMARK(full_handshake);

}  // namespace
}  // namespace ssl2::bench
