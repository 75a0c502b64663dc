#include "service/tls/session.h"

#include <algorithm>
#include <climits>

#include "service/failure.h"
#include "service/tls/handshake.h"
#include "service/tls/hosted_ssl.h"

namespace ssl2::tls {
namespace {

// AES-GCM keeps its safety margin for 2^24.5 full records under one key. BoringSSL never changes keys by itself.
constexpr std::uint64_t kMaxRecordsPerKey = std::uint64_t{1} << 23U;
constexpr std::uint64_t kRecordBytes = SSL3_RT_MAX_PLAIN_LENGTH;
constexpr std::uint64_t kMaxBytesPerKey = kMaxRecordsPerKey * kRecordBytes;
// The most that TLS 1.3 can derive with SHA-256.
constexpr std::uint32_t kMaxExportBytes = 255 * 32;

std::string export_key(SSL* ssl, const proto::ExportKey& request) {
  if (request.size() > kMaxExportBytes) {
    throw Failure(proto::Error::BAD_REQUEST, "at most " + std::to_string(kMaxExportBytes) + " bytes can be exported");
  }
  std::string key(request.size(), '\0');
  if (!SSL_export_keying_material(ssl, writable_bytes_of(key), key.size(), request.label().data(),
                                  request.label().size(), bytes_of(request.context()), request.context().size(),
                                  request.has_context())) {
    ERR_clear_error();
    throw Failure(proto::Error::BAD_REQUEST, "the label or the context is too long");
  }
  return key;
}

template <typename Object>
std::string read_secret(std::size_t (*get)(const Object*, std::uint8_t*, std::size_t), const Object* object) {
  std::string secret(get(object, nullptr, 0), '\0');
  get(object, writable_bytes_of(secret), secret.size());
  return secret;
}

void read_secrets(const SSL* ssl, proto::TlsResult& result) {
  const SSL_SESSION* session = SSL_get_session(ssl);
  result.set_client_random(read_secret(SSL_get_client_random, ssl));
  result.set_server_random(read_secret(SSL_get_server_random, ssl));
  if (SSL_version(ssl) >= TLS1_3_VERSION) return;
  result.set_master_secret(read_secret(SSL_SESSION_get_master_key, session));
  if (!SSL_is_server(ssl)) result.set_session(encode_session(session));
}

}  // namespace

struct Session::State {
  State(const Context& context, SessionHost& host) : hosted(context.native(), host) {}

  [[nodiscard]] bool can_write() const { return !handshake && !hosted.has_failed() && !close_notify_sent; }

  // The update goes out in front of the next write.
  bool update_key(int request) {
    bytes_under_key = 0;
    records_under_key = 0;
    return SSL_key_update(hosted.ssl(), request) == 1;
  }

  bool write_under_one_key(std::span<const std::byte> bytes) {
    bytes_under_key += bytes.size();
    records_under_key += (bytes.size() + kRecordBytes - 1) / kRecordBytes;
    return SSL_write(hosted.ssl(), bytes.data(), static_cast<int>(bytes.size())) > 0;
  }

  [[nodiscard]] bool is_key_worn() const {
    return can_update_key && (bytes_under_key >= bytes_per_key || records_under_key >= kMaxRecordsPerKey);
  }

  HostedSsl hosted;
  std::unique_ptr<Handshake> handshake;  // Null once established.
  std::uint64_t bytes_per_key = kMaxBytesPerKey;
  std::uint64_t bytes_under_key = 0;
  std::uint64_t records_under_key = 0;
  bool can_update_key = false;
  bool close_notify_sent = false;
};

Session::Session(std::shared_ptr<const Context> context, const proto::HandshakeParameters& parameters,
                 SessionHost& host)
    : state_(std::make_unique<State>(*context, host)) {
  state_->handshake = std::make_unique<Handshake>(state_->hosted, std::move(context), parameters);
}

Session::~Session() = default;

Session::Step Session::handshake(proto::HandshakeProgress& progress) {
  if (!state_->handshake) return Step::established;
  const Step step = state_->handshake->advance(progress);
  if (step != Step::established) return step;
  const std::uint64_t wanted = state_->handshake->context().settings().key_update_bytes();
  state_->can_update_key = SSL_version(state_->hosted.ssl()) >= TLS1_3_VERSION;
  if (state_->can_update_key && wanted > 0) state_->bytes_per_key = std::min(wanted, kMaxBytesPerKey);
  state_->handshake.reset();
  return step;
}

void Session::answer(const proto::HandshakeAnswer& answer, std::shared_ptr<const Context> context) {
  if (!state_->handshake) throw Failure(proto::Error::BAD_REQUEST, "the handshake has finished");
  state_->handshake->answer(answer, std::move(context));
}

Session::Read Session::read(std::span<std::byte> into) {
  HostedSsl& hosted = state_->hosted;
  if (state_->handshake || hosted.has_failed()) return {ReadStatus::failed, 0};
  const int result = SSL_read(hosted.ssl(), into.data(), static_cast<int>(std::min<std::size_t>(into.size(), INT_MAX)));
  if (result > 0) return {ReadStatus::ok, static_cast<std::size_t>(result)};
  const int cause = SSL_get_error(hosted.ssl(), result);
  if (cause == SSL_ERROR_WANT_READ) return {ReadStatus::needs_input, 0};
  if (cause == SSL_ERROR_ZERO_RETURN) return {ReadStatus::close_notify, 0};
  hosted.record_failure();
  return {ReadStatus::failed, 0};
}

// Keys change between records, and records are not cut short for it: a tiny limit must not multiply the work.
bool Session::write(std::span<const std::byte> plaintext) {
  State& state = *state_;
  if (!state.can_write()) return false;
  while (!plaintext.empty()) {
    const auto record = plaintext.first(std::min<std::size_t>(plaintext.size(), kRecordBytes));
    if ((state.is_key_worn() && !state.update_key(SSL_KEY_UPDATE_NOT_REQUESTED)) ||
        !state.write_under_one_key(record)) {
      state.hosted.record_failure();
      return false;
    }
    plaintext = plaintext.subspan(record.size());
  }
  return true;
}

void Session::send_close_notify() {
  if (!state_->can_write()) return;
  state_->close_notify_sent = true;
  SSL_shutdown(state_->hosted.ssl());
  ERR_clear_error();
}

proto::TlsResult Session::run(const proto::TlsCommand& command) {
  if (state_->handshake) throw Failure(proto::Error::BAD_REQUEST, "the handshake has not finished");
  SSL* ssl = state_->hosted.ssl();
  proto::TlsResult result;
  if (command.has_export_key()) {
    result.set_key(export_key(ssl, command.export_key()));
  } else if (command.has_get_secrets()) {
    read_secrets(ssl, result);
  } else if (!command.has_update_keys()) {
    throw Failure(proto::Error::BAD_REQUEST, "the TLS command is unknown");
  } else if (!state_->can_update_key) {
    throw Failure(proto::Error::BAD_REQUEST, "only TLS 1.3 can update its keys");
  } else if (!state_->can_write() ||
             !state_->update_key(command.update_keys() ? SSL_KEY_UPDATE_REQUESTED : SSL_KEY_UPDATE_NOT_REQUESTED) ||
             SSL_write(ssl, "", 0) < 0) {
    ERR_clear_error();
    throw Failure(error());
  }
  return result;
}

proto::Error Session::error() const { return state_->hosted.error(); }

}  // namespace ssl2::tls
