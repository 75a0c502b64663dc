#include "service/tls/hosted_ssl.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "service/failure.h"

namespace ssl2::tls {
namespace {

// For each connection. A server can send a ticket in 18 bytes, and each is passed on with a copy of the whole chain.
constexpr std::uint8_t kMaxTickets = 32;

// "NO_SHARED_CIPHER" becomes "no shared cipher".
std::string describe_library_error(std::uint32_t code) {
  const char* name = code == 0 ? nullptr : ERR_reason_error_string(code);
  std::string text = name == nullptr ? "" : name;
  for (char& each : text) each = each == '_' ? ' ' : static_cast<char>(std::tolower(each));
  return text;
}

}  // namespace

void HostedSsl::install_callbacks(SSL_CTX* context, bool log_keys) {
  SSL_CTX_set_info_callback(context, [](const SSL* ssl, int event, int value) {
    if ((event & SSL_CB_ALERT) == 0 || value >> 8 != SSL3_AL_FATAL || of(ssl).alert_) return;
    of(ssl).alert_ = static_cast<std::uint8_t>(value);
    of(ssl).alert_received_ = event == SSL_CB_READ_ALERT;
  });
  SSL_CTX_sess_set_new_cb(context, [](SSL* ssl, SSL_SESSION* session) {
    if (SSL_is_server(ssl) || SSL_version(ssl) < TLS1_3_VERSION || of(ssl).tickets_ == kMaxTickets) return 0;
    ++of(ssl).tickets_;
    proto::TlsNotice notice;
    notice.set_ticket(encode_session(session));
    of(ssl).host_.notify(std::move(notice));
    return 0;
  });
  if (!log_keys) return;
  SSL_CTX_set_keylog_callback(context, [](const SSL* ssl, const char* line) {
    proto::TlsNotice notice;
    notice.set_key_line(line);
    of(ssl).host_.notify(std::move(notice));
  });
}

HostedSsl::HostedSsl(SSL_CTX* context, SessionHost& host) : host_(host), ssl_(own(SSL_new(context))) {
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
      SessionHost& host = static_cast<HostedSsl*>(BIO_get_data(bio))->host_;
      const std::size_t pulled = host.pull_ciphertext(std::as_writable_bytes(std::span(into, size)));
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

// Until a version is settled BoringSSL labels an alert's record as TLS 1.0. A client of OTP's ssl that speaks only
// TLS 1.3 then reports a bad record in place of the alert.
void HostedSsl::push(std::span<const std::byte> records) {
  constexpr std::size_t kPlainAlertBytes = SSL3_RT_HEADER_LENGTH + 2;
  if (!peer_knows_tls12_ || records.size() != kPlainAlertBytes || records[0] != std::byte{SSL3_RT_ALERT}) {
    return host_.push_ciphertext(records);
  }
  std::array<std::byte, kPlainAlertBytes> alert{};
  std::ranges::copy(records, alert.begin());
  alert[2] = std::byte{TLS1_2_VERSION & 0xff};
  host_.push_ciphertext(alert);
}

void HostedSsl::explain(std::string reason) {
  if (reason_.empty()) reason_ = std::move(reason);
}

void HostedSsl::refuse(std::uint8_t alert, std::string reason) {
  explain(std::move(reason));
  SSL_send_fatal_alert(ssl(), alert);
  alert_ = alert;
  record_failure();
}

void HostedSsl::record_failure() {
  if (!failed_ && !alert_received_) explain(describe_library_error(ERR_peek_error()));
  failed_ = true;
  ERR_clear_error();
}

proto::Error HostedSsl::error() const {
  if (!failed_ || (!alert_ && reason_.empty())) return make_error(proto::Error::CLOSED, "the TLS session is closed");
  // Some input, such as plain HTTP, is refused without an alert.
  const std::uint8_t alert = alert_.value_or(SSL_AD_UNEXPECTED_MESSAGE);
  std::string text = SSL_is_server(ssl()) ? "TLS server: " : "TLS client: ";
  text += alert_received_ ? "received" : "raised";
  text += std::string(" the fatal alert \"") + SSL_alert_desc_string_long(alert) + "\"";
  if (!reason_.empty() && !alert_received_) text += ": " + reason_;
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
