// Our record layer against BoringSSL's. After a real handshake, one end's SSL and a layer with its keys get the same
// stream of records, sound or damaged. They must give the same bytes, the same tickets and the same end. The other
// end's SSL must then read whatever the layer writes.
#include "service/tls/established.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/rewind.h"
#include "tests/service/record/forger.h"
#include "tests/service/tls/certificates.h"

namespace ssl2::fuzz {
namespace {

using namespace record::test;
using record::Alert;
using record::ContentType;
using Status = record::Reader::Status;
using tls::must;
using tls::own;

constexpr auto kSuites = std::to_array<std::uint16_t>({0x1301, 0x1302, 0x1303, 0xc02b, 0xc02c, 0xcca9});
constexpr std::size_t kMaxStreamBytes = 24000;
constexpr std::size_t kMaxTicketBytes = 20000;

// One end, run by BoringSSL alone.
struct Reference {
  explicit Reference(SSL* borrowed) : ssl(borrowed) {
    SSL_set_app_data(ssl, this);
    give("");
  }

  static Reference& of(const SSL* ssl) { return *static_cast<Reference*>(SSL_get_app_data(ssl)); }

  // A writable BIO would move all that is left after each read.
  void give(std::string bytes) {
    input = std::move(bytes);
    BIO* bio = own(BIO_new_mem_buf(input.data(), static_cast<ossl_ssize_t>(input.size()))).release();
    BIO_set_mem_eof_return(bio, -1);
    SSL_set0_rbio(ssl, bio);
  }

  [[nodiscard]] std::string take() const {
    std::string bytes(BIO_pending(SSL_get_wbio(ssl)), '\0');
    BIO_read(SSL_get_wbio(ssl), bytes.data(), static_cast<int>(bytes.size()));
    return bytes;
  }

  [[nodiscard]] Outcome read(std::string stream) {
    static std::array<char, record::kMaxPlaintextBytes> buffer;
    give(std::move(stream));
    Outcome outcome;
    int size = 0;
    while ((size = SSL_read(ssl, buffer.data(), buffer.size())) > 0) outcome.plaintext.append(buffer.data(), size);
    const int cause = SSL_get_error(ssl, size);
    ERR_clear_error();
    if (cause != SSL_ERROR_WANT_READ) {
      outcome.status = cause == SSL_ERROR_ZERO_RETURN ? Status::close_notify : Status::failed;
    }
    return outcome;
  }

  SSL* ssl;
  std::string input;
  std::optional<Alert> alert;  // The first fatal one.
  bool alert_received = false;
  std::size_t tickets = 0;
};

bssl::UniquePtr<SSL_CTX> make_context(std::uint16_t suite) {
  auto context = own(SSL_CTX_new(TLS_method()));
  const SSL_CIPHER* cipher = SSL_get_cipher_by_value(suite);
  const std::uint32_t no_flags = 0;
  must(SSL_CTX_set_max_proto_version(context.get(), SSL_CIPHER_get_max_version(cipher)));
  must(SSL_CIPHER_get_max_version(cipher) == TLS1_3_VERSION
           ? SSL_CTX_set1_tls13_ciphers(context.get(), &suite, &no_flags, 1)
           : SSL_CTX_set_strict_cipher_list(context.get(), SSL_CIPHER_get_name(cipher)));
  const tls::test::Issued identity = tls::test::make_authority("fuzz");
  must(SSL_CTX_use_certificate(context.get(), identity.certificate.get()));
  must(SSL_CTX_use_PrivateKey(context.get(), identity.key.get()));
  must(SSL_CTX_set1_groups_list(context.get(), "X25519:P-256"));
  must(SSL_CTX_set_num_tickets(context.get(), 0));
  SSL_CTX_set_max_cert_list(context.get(), kMaxTicketBytes);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_CLIENT);
  SSL_CTX_sess_set_new_cb(context.get(), [](SSL* ssl, SSL_SESSION*) {
    if (!SSL_in_init(ssl)) ++Reference::of(ssl).tickets;
    return 0;
  });
  SSL_CTX_set_info_callback(context.get(), [](const SSL* ssl, int event, int value) {
    Reference& self = Reference::of(ssl);
    if ((event & SSL_CB_ALERT) == 0 || value >> 8 != SSL3_AL_FATAL || self.alert) return;
    self.alert = static_cast<Alert>(value);
    self.alert_received = event == SSL_CB_READ_ALERT;
  });
  return context;
}

// Two ends just after their handshake. They live in the arena, and are never freed.
struct Connection {
  explicit Connection(std::uint16_t suite) : snapshot([this, suite] { connect(suite); }) {}

  void connect(std::uint16_t suite) {
    const bssl::UniquePtr<SSL_CTX> context = make_context(suite);
    for (SSL** end : {&client, &server}) {
      *end = own(SSL_new(context.get())).release();
      SSL_set0_wbio(*end, own(BIO_new(BIO_s_mem())).release());
    }
    SSL_set_connect_state(client);
    SSL_set_accept_state(server);
    Reference caller(client);
    Reference callee(server);
    for (int flight = 0; flight < 3; ++flight) {
      SSL_do_handshake(client);
      callee.give(caller.take());
      SSL_do_handshake(server);
      caller.give(callee.take());
    }
    require(!SSL_in_init(client) && !SSL_in_init(server), "the handshake succeeds");
  }

  SSL* client = nullptr;
  SSL* server = nullptr;
  Snapshot snapshot;
};

std::size_t any_size(Input& input) {
  const std::size_t near = input.PickValueInArray<std::size_t>({0, 0, 0, 900, 8000, 16300, 16600});
  return near + input.ConsumeIntegral<std::uint8_t>();
}

// It ends in the input's own bytes, which may look like padding or like a type.
std::string any_content(Input& input) {
  const std::string filler = big_endian(input.ConsumeIntegral<std::uint32_t>(), 3);
  const std::size_t size = any_size(input);
  std::string content = filler;
  while (content.size() < size) content += content;
  content.resize(size);
  return content + input.ConsumeRandomLengthString(20);
}

std::string any_message(Input& input) {
  if (input.ConsumeBool()) return message(record::MessageType::key_update, big_endian(input.ConsumeBool() ? 1 : 0, 1));
  if (input.ConsumeBool()) {
    const auto type = input.PickValueInArray<std::uint8_t>({0, 1, 4, 13, 24, 24});
    return message(static_cast<record::MessageType>(type), input.ConsumeRandomLengthString(30));
  }
  std::string extensions;
  for (int left = input.ConsumeIntegralInRange(0, 3); left > 0; --left) {
    extensions += big_endian(input.PickValueInArray({TLSEXT_TYPE_early_data, TLSEXT_TYPE_tls_flags, 7}), 2);
    extensions += with_length(2, input.ConsumeRandomLengthString(5));
  }
  return ticket(input.ConsumeBool() ? any_content(input) : "t", extensions);
}

// Writes the stream. Handshake messages wait in `messages`, to be cut into records anywhere.
struct Script {
  std::string next_record(Input& input) {
    const std::size_t padding = input.ConsumeIntegral<std::uint8_t>() > 200 ? any_size(input) : 0;
    switch (input.ConsumeIntegralInRange(0, 9)) {
      case 0:
        return forger.seal(ContentType::data, "", padding);
      case 1:
        return forger.update_key(input.ConsumeBool());
      case 2:
        for (int left = input.ConsumeIntegralInRange(1, 2); left > 0; --left) messages += any_message(input);
        [[fallthrough]];
      case 3: {
        const std::string piece = messages.substr(0, input.ConsumeBool() ? any_size(input) : 16384);
        messages.erase(0, piece.size());
        return forger.seal(ContentType::handshake, piece, padding);
      }
      case 4: {
        const std::string level = big_endian(input.PickValueInArray({1, 1, 1, 2, 3}), 1);
        return forger.seal(ContentType::alert, level + input.PickValueInArray<char>({90, 90, 0, 40, 100}), padding);
      }
      case 5: {
        const auto type = static_cast<ContentType>(input.ConsumeIntegralInRange(19, 24));
        return forger.seal(type, input.ConsumeRandomLengthString(40), padding);
      }
      case 6: {
        const auto type = static_cast<ContentType>(input.ConsumeIntegralInRange(20, 24));
        return forger.seal_as_is(type, any_content(input));
      }
      default:
        return forger.seal(ContentType::data, any_content(input), padding);
    }
  }

  // The limits are on records in a row, so a step may repeat.
  std::string next_step(Input& input) {
    const int count = input.PickValueInArray({1, 1, 1, 1, 1, 2, 4, 16, 32});
    const std::vector<std::uint8_t> choices = input.ConsumeBytes<std::uint8_t>(input.ConsumeIntegralInRange(2, 64));
    std::string records;
    for (int done = 0; done < count && records.size() < kMaxStreamBytes; ++done) {
      Input again(choices.data(), choices.size());
      records += next_record(again);
    }
    return records;
  }

  Forger forger;
  std::string messages;
};

void damage(std::string& stream, std::size_t from, Input& input) {
  const auto at = input.ConsumeIntegralInRange(from, stream.size() - 1);
  switch (input.ConsumeIntegralInRange(0, 3)) {
    case 0:
      stream[at] ^= input.ConsumeIntegral<char>();
      break;
    case 1:
      stream.erase(at, any_size(input));
      break;
    case 2:
      stream += stream.substr(from);
      break;
    default:
      stream.insert(from, "\27\3\3" + input.ConsumeRandomLengthString(40));
  }
}

record::TrafficKey write_key_of(const SSL* ssl) {
  const auto version = SSL_version(ssl);
  const int nid = SSL_CIPHER_get_cipher_nid(SSL_get_current_cipher(ssl));
  const auto gcm = nid == NID_aes_128_gcm ? record::Cipher::aes128_gcm : record::Cipher::aes256_gcm;
  const auto cipher = nid == NID_chacha20_poly1305 ? record::Cipher::chacha20_poly1305 : gcm;
  if (version == TLS1_3_VERSION) {
    bssl::Span<const std::uint8_t> reading;
    bssl::Span<const std::uint8_t> writing;
    must(bssl::SSL_get_traffic_secrets(ssl, &reading, &writing));
    const auto secret = std::as_bytes(std::span(writing.data(), writing.size()));
    return record::TrafficKey::from_secret(cipher, secret, SSL_get_write_sequence(ssl));
  }
  std::vector<std::byte> block(SSL_get_key_block_len(ssl));
  must(SSL_generate_key_block(ssl, record::writable_raw(block), block.size()));
  const auto role = SSL_is_server(ssl) ? record::Role::server : record::Role::client;
  return record::TrafficKey::from_key_block(cipher, block, role, SSL_get_write_sequence(ssl));
}

void compare_reading(record::Layer& layer, Pipe& host, Reference& twin, const Reference& peer, Input& input) {
  const auto piece = input.PickValueInArray<std::size_t>({SIZE_MAX, SIZE_MAX, 16411, 1500, 61, 1});
  const auto room = input.PickValueInArray<std::size_t>({40000, 16384, 4096, 1030, 1});
  Script script{{write_key_of(peer.ssl)}, ""};
  std::string stream = script.forger.seal(ContentType::data, "sound");
  while (input.remaining_bytes() > 0 && stream.size() < kMaxStreamBytes) {
    const std::size_t start = stream.size();
    const bool damaged = input.ConsumeIntegral<std::uint8_t>() > 240;
    stream += script.next_step(input);
    if (damaged) damage(stream, start, input);
  }
  // Tiny pieces of a long stream would only repeat one path.
  const std::size_t least = stream.size() / 32;
  const Outcome ours = feed(layer, stream, host, std::max(piece, least), std::max(room, least));
  const Outcome theirs = twin.read(stream);
  require(theirs.plaintext.starts_with("sound"), "the forger has the right key");
  require(ours.plaintext == theirs.plaintext, "both give the same bytes");
  require(ours.status == theirs.status, "both end in the same way");
  require(host.tickets.size() == twin.tickets, "both take the same tickets");
  if (!layer.fault()) return;
  require(layer.fault()->alert == twin.alert, "both name the same alert");
  require(layer.fault()->received() == twin.alert_received, "both blame the same side");
}

void check_writing(record::Layer& layer, Pipe& host, Reference& peer, Input& input) {
  std::string written;
  while (input.remaining_bytes() > 0 && written.size() < 6000) {
    const bool updates = SSL_version(peer.ssl) == TLS1_3_VERSION && input.ConsumeBool();
    const std::string content = any_content(input) + "x";
    const bool sent = (!updates || layer.update_key(input.ConsumeBool(), host)) && layer.write(bytes_of(content), host);
    require(sent == !layer.fault(), "it writes until it has failed");
    if (sent) written += content;
  }
  layer.send_close_notify(host);
  const Outcome read = peer.read(host.take());
  require(read.plaintext == written, "the peer reads what was written");
  const std::optional<record::Fault>& fault = layer.fault();
  if (!fault) return require(read.status == Status::close_notify, "the peer reads close_notify");
  if (fault->received()) return require(read.status == Status::needs_input, "an alert is not answered");
  require(peer.alert == fault->alert && peer.alert_received, "the peer reads the alert");
}

void run(Input& input) {
  static const std::vector<Connection> connections(kSuites.begin(), kSuites.end());
  const Connection& connection = connections[input.ConsumeIntegralInRange<std::size_t>(0, kSuites.size() - 1)];
  connection.snapshot.rewind();
  Reference client(connection.client);
  Reference server(connection.server);
  const bool as_client = input.ConsumeBool();
  Reference& twin = as_client ? client : server;
  Reference& peer = as_client ? server : client;

  const auto bytes_per_key = input.PickValueInArray<std::uint64_t>({UINT64_MAX, 5000});
  const auto fragment_bytes = input.PickValueInArray<std::uint16_t>({16384, 512});
  record::Layer layer = tls::record_layer_of(twin.ssl, {bytes_per_key, fragment_bytes});
  const std::vector<std::uint8_t> writes = input.ConsumeBytes<std::uint8_t>(input.ConsumeIntegralInRange(1, 40));
  Pipe host;
  compare_reading(layer, host, twin, peer, input);
  Input write_input(writes.data(), writes.size());
  check_writing(layer, host, peer, write_input);
}

}  // namespace
}  // namespace ssl2::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  ssl2::fuzz::Input input(data, size);
  ssl2::fuzz::run(input);
  return 0;
}
