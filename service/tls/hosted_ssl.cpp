#include "service/tls/hosted_ssl.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "service/failure.h"
#include "service/tls/trace.h"

namespace ssl2::tls {
namespace {

constexpr std::uint16_t kMaxFragmentLengthExtension = 1;

// "NO_SHARED_CIPHER" becomes "no shared cipher".
std::string describe_library_error(std::uint32_t code) {
  const char* name = code == 0 ? nullptr : ERR_reason_error_string(code);
  std::string text = name == nullptr ? "" : name;
  for (char& each : text) each = each == '_' ? ' ' : static_cast<char>(std::tolower(each));
  return text;
}

bool is_ssl_error(std::uint32_t code, std::initializer_list<int> reasons) {
  return ERR_GET_LIB(code) == ERR_LIB_SSL && std::ranges::count(reasons, ERR_GET_REASON(code)) > 0;
}

bool shares_no_algorithm(std::uint32_t code) {
  return is_ssl_error(code, {SSL_R_NO_SHARED_CIPHER, SSL_R_NO_SHARED_GROUP, SSL_R_NO_COMMON_SIGNATURE_ALGORITHMS});
}

bool is_unsupported_choice(std::uint32_t code) {
  return shares_no_algorithm(code) ||
         is_ssl_error(code, {SSL_R_UNSUPPORTED_PROTOCOL, SSL_R_WRONG_CURVE, SSL_R_WRONG_SIGNATURE_TYPE,
                             SSL_R_BAD_ECC_CERT, SSL_R_UNKNOWN_CERTIFICATE_TYPE});
}

// BoringSSL reads the peer's key before any certificate is judged.
bool is_unreadable_key(std::uint32_t code) {
  return ERR_GET_LIB(code) == ERR_LIB_EVP &&
         (ERR_GET_REASON(code) == EVP_R_DECODE_ERROR || ERR_GET_REASON(code) == EVP_R_UNSUPPORTED_ALGORITHM);
}

// What servers answer to a hello that offers nothing that they take.
bool refuses_offer(std::uint8_t alert) {
  return alert == SSL_AD_HANDSHAKE_FAILURE || alert == SSL_AD_INSUFFICIENT_SECURITY ||
         alert == SSL_AD_PROTOCOL_VERSION || alert == SSL_AD_ILLEGAL_PARAMETER;
}

}  // namespace

void HostedSsl::install_callbacks(SSL_CTX* context, bool log_keys) {
  SSL_CTX_set_info_callback(context, [](const SSL* ssl, int event, int value) {
    if ((event & SSL_CB_ALERT) == 0 || value >> 8 != SSL3_AL_FATAL || of(ssl).alert_) return;
    of(ssl).alert_ = static_cast<std::uint8_t>(value);
    of(ssl).alert_received_ = event == SSL_CB_READ_ALERT;
  });
  if (!log_keys) {
    return SSL_CTX_set_keylog_callback(context, [](const SSL* ssl, const char* line) { of(ssl).note_key_line(line); });
  }
  SSL_CTX_set_keylog_callback(context, [](const SSL* ssl, const char* line) {
    of(ssl).note_key_line(line);
    proto::TlsNotice notice;
    notice.set_key_line(line);
    of(ssl).host_->notify(std::move(notice));
  });
}

HostedSsl::HostedSsl(SSL_CTX* context, SessionHost& host) : host_(&host), ssl_(own(SSL_new(context))) {
  BIO* bio = own(BIO_new(bio_method())).release();
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl(), bio, bio);
}

HostedSsl& HostedSsl::of(const SSL* ssl) { return *static_cast<HostedSsl*>(BIO_get_data(SSL_get_rbio(ssl))); }

const BIO_METHOD* HostedSsl::bio_method() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "ssl2");
    must(made != nullptr);
    BIO_meth_set_read(made, [](BIO* bio, char* into, int size) {
      auto* self = static_cast<HostedSsl*>(BIO_get_data(bio));
      const std::size_t pulled = self->pull(std::as_writable_bytes(std::span(into, size)));
      BIO_clear_retry_flags(bio);
      if (pulled > 0) return static_cast<int>(pulled);
      BIO_set_retry_read(bio);
      return -1;
    });
    BIO_meth_set_write(made, [](BIO* bio, const char* bytes, int size) {
      static_cast<HostedSsl*>(BIO_get_data(bio))->push(std::as_bytes(std::span(bytes, size)));
      return size;
    });
    BIO_meth_set_ctrl(made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  return method;
}

std::size_t HostedSsl::pull(std::span<std::byte> into) {
  client_hello_.reset();
  std::span<std::byte>& waiting = host_->waiting_ciphertext();
  const std::size_t size = std::min(into.size(), waiting.size());
  std::ranges::copy(waiting.first(size), into.begin());
  waiting = waiting.subspan(size);
  if (size > 0) watch_for_plain_alert(into.first(size));
  return size;
}

// A TLS 1.3 client of OpenSSL that refuses a server's certificate says so without encryption, and BoringSSL would take
// that for a damaged record. It reads a record's header and its body apart.
void HostedSsl::watch_for_plain_alert(std::span<const std::byte> pulled) {
  const bool is_body = std::exchange(after_plain_alert_header_, false) && pulled.size() == 2;
  if (pulled.size() == SSL3_RT_HEADER_LENGTH) {
    after_plain_alert_header_ =
        pulled[0] == std::byte{SSL3_RT_ALERT} && pulled[3] == std::byte{0} && pulled[4] == std::byte{2};
  } else if (is_body && pulled[0] == std::byte{SSL3_AL_FATAL} && SSL_is_server(ssl()) &&
             SSL_get_current_cipher(ssl()) != nullptr) {
    alert_ = static_cast<std::uint8_t>(pulled[1]);
    alert_received_ = true;
  }
}

// Until a version is settled BoringSSL labels an alert's record as TLS 1.0. A client of OTP's ssl that speaks only
// TLS 1.3 then reports a bad record in place of the alert.
void HostedSsl::push(std::span<const std::byte> records) {
  constexpr std::size_t kPlainAlertBytes = SSL3_RT_HEADER_LENGTH + 2;
  const std::span<std::byte> copy = host_->append_ciphertext(records.size());
  std::ranges::copy(records, copy.begin());
  if (copy.size() != kPlainAlertBytes || copy[0] != std::byte{SSL3_RT_ALERT}) return;
  if (peer_knows_tls12_) copy[2] = std::byte{TLS1_2_VERSION & 0xff};
  // BoringSSL has no setting for this choice, which RFC 8446 leaves open.
  if (alerts_like_otp_ && copy.back() == std::byte{SSL_AD_HANDSHAKE_FAILURE} && shares_no_algorithm(ERR_peek_error())) {
    alert_ = SSL_AD_INSUFFICIENT_SECURITY;
    copy.back() = std::byte{*alert_};
  }
}

// The key log is the only way to the exporter secret. A line holds a label, the client's random and a secret.
void HostedSsl::note_key_line(std::string_view line) {
  if (!line.starts_with("EXPORTER_SECRET ")) return;
  const std::string_view hex = line.substr(line.rfind(' ') + 1);
  for (std::size_t index = 0; index < std::min(hex.size() / 2, exporter_secret_.size()); ++index) {
    std::uint8_t high = 0;
    std::uint8_t low = 0;
    OPENSSL_fromxdigit(&high, hex[2 * index]);
    OPENSSL_fromxdigit(&low, hex[2 * index + 1]);
    exporter_secret_[index] = static_cast<std::byte>(high << 4U | low);
  }
}

// BoringSSL cannot confirm max_fragment_length (RFC 6066). Records are still limited to that size, since a device that
// asks has no room for larger ones.
void HostedSsl::note_client_hello(const SSL_CLIENT_HELLO& hello, bool alerts_like_otp) {
  client_hello_ = hello;
  alerts_like_otp_ = alerts_like_otp;
  peer_knows_tls12_ = hello.version >= TLS1_2_VERSION;
  const std::uint8_t* code = nullptr;
  std::size_t size = 0;
  if (!SSL_early_callback_ctx_extension_get(&hello, kMaxFragmentLengthExtension, &code, &size)) return;
  if (size != 1 || *code < 1 || *code > 4) return;
  fragment_bytes_ = 256U << *code;
  must(SSL_set_max_send_fragment(ssl(), fragment_bytes_));
}

void HostedSsl::trace() {
  if (std::exchange(traced_, true)) return;
  if (client_hello_) notify_trace(trace_line(*client_hello_));
  SSL_set_msg_callback(ssl(), [](int is_sent, int, int type, const void* bytes, std::size_t size, SSL* ssl, void*) {
    of(ssl).notify_trace(trace_line(ssl, is_sent != 0, type, {static_cast<const char*>(bytes), size}));
  });
}

void HostedSsl::notify_trace(std::string line) const {
  if (line.empty()) return;
  proto::TlsNotice notice;
  notice.set_trace(std::move(line));
  host_->notify(std::move(notice));
}

bssl::UniquePtr<SSL> HostedSsl::disconnect() {
  SSL_set_msg_callback(ssl(), nullptr);
  SSL_set_info_callback(ssl(), [](const SSL*, int, int) {});
  SSL_set_bio(ssl(), nullptr, nullptr);
  return std::move(ssl_);
}

void HostedSsl::explain(std::string reason, bool unsupported) {
  if (!reason_.empty()) return;
  reason_ = std::move(reason);
  unsupported_ = unsupported;
}

void HostedSsl::diagnose(std::string diagnosis) {
  if (diagnosis_.empty()) diagnosis_ = std::move(diagnosis);
}

void HostedSsl::refuse(std::uint8_t alert, std::string reason) {
  explain(std::move(reason));
  SSL_send_fatal_alert(ssl(), alert);
  alert_ = alert;
  record_failure();
}

void HostedSsl::record_failure() {
  const std::uint32_t code = ERR_peek_error();
  if (alert_received_) {
    unsupported_ = !SSL_is_server(ssl()) && !has_peer_certificates_ && refuses_offer(alert_.value_or(0));
  } else if (!failed_ && is_unreadable_key(code)) {
    explain(
        "the peer's key is of a type or in an encoding that the engine lacks, such as RSA without its NULL parameter",
        true);
  } else if (!failed_ &&
             is_ssl_error(code, {SSL_R_WRONG_VERSION_NUMBER, SSL_R_HTTP_REQUEST, SSL_R_HTTPS_PROXY_REQUEST})) {
    explain("what the peer sent is not TLS (" + describe_library_error(code) + ")");
  } else if (!failed_) {
    explain(describe_library_error(code), is_unsupported_choice(code));
  }
  failed_ = true;
  ERR_clear_error();
}

std::string_view HostedSsl::server_name() const {
  const char* name = SSL_get_servername(ssl(), TLSEXT_NAMETYPE_host_name);
  return name == nullptr ? "" : name;
}

proto::Error HostedSsl::error() const {
  if (!failed_ || (!alert_ && reason_.empty())) return closed_error();
  // Some input, such as plain HTTP, is refused without an alert.
  proto::Error error =
      alert_error(SSL_is_server(ssl()) != 0, alert_.value_or(SSL_AD_UNEXPECTED_MESSAGE), alert_received_, reason_);
  error.set_unsupported(unsupported_);
  error.set_server_name(std::string(server_name()));
  error.set_diagnosis(diagnosis_);
  return error;
}

proto::Error closed_error() { return make_error(proto::Error::CLOSED, "the TLS session is closed"); }

proto::Error alert_error(bool is_server, std::uint8_t alert, bool received, std::string_view reason) {
  std::string text = is_server ? "TLS server: " : "TLS client: ";
  text += received ? "received" : "raised";
  text += std::string(" the fatal alert \"") + SSL_alert_desc_string_long(alert) + "\"";
  if (!reason.empty() && !received) text.append(": ").append(reason);
  proto::Error error = make_error(proto::Error::TLS_ALERT, text);
  error.set_alert(alert);
  return error;
}

std::string encode_session(const SSL_SESSION* session) {
  std::uint8_t* bytes = nullptr;
  std::size_t size = 0;
  if (!SSL_SESSION_is_resumable(session) || !SSL_SESSION_to_bytes(session, &bytes, &size)) return {};
  const auto owned = own(bytes);
  return std::string(view_of(bytes, size));
}

}  // namespace ssl2::tls
