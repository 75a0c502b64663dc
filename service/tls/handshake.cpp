#include "service/tls/handshake.h"

#include "service/failure.h"
#include "service/tls/diagnosis.h"
#include "service/tls/digest.h"
#include "service/tls/flaw.h"
#include "service/tls/session_lifetime.h"

namespace ssl2::tls {
namespace {

using Step = Session::Step;

std::string alpn_of(const SSL* ssl) {
  const std::uint8_t* protocol = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(ssl, &protocol, &size);
  return std::string(view_of(protocol, size));
}

SuiteKeys suite_keys_of(const SSL_CLIENT_HELLO& hello, const Algorithms& algorithms) {
  SuiteKeys keys{.rsa = false, .ecdsa = false};
  CBS suites = reader_of(view_of(hello.cipher_suites, hello.cipher_suites_len));
  for (std::uint16_t id = 0; CBS_get_u16(&suites, &id);) {
    if (!algorithms.allows_cipher(id)) continue;
    const int authentication = SSL_CIPHER_get_auth_nid(SSL_get_cipher_by_value(id));
    keys.rsa |= authentication == NID_auth_rsa;
    keys.ecdsa |= authentication == NID_auth_ecdsa;
  }
  return keys;
}

void describe(const SSL* ssl, proto::Established& established) {
  established.set_version(SSL_version(ssl));
  established.set_cipher(SSL_CIPHER_get_protocol_id(SSL_get_current_cipher(ssl)));
  established.set_group(SSL_get_curve_id(ssl));
  established.set_resumed(SSL_session_reused(ssl) != 0);
  established.set_alpn(alpn_of(ssl));
  const STACK_OF(CRYPTO_BUFFER)* chain = SSL_get0_peer_certificates(ssl);
  for (std::size_t index = 0; index < sk_CRYPTO_BUFFER_num(chain); ++index) {
    established.add_peer_chain(std::string(view_of(sk_CRYPTO_BUFFER_value(chain, index))));
  }
  if (SSL_version(ssl) >= TLS1_3_VERSION) return;
  unsigned size = 0;
  const std::uint8_t* id = SSL_SESSION_get_id(SSL_get_session(ssl), &size);
  established.set_session_id(std::string(view_of(id, size)));
}

std::string sha256_of(std::span<const std::uint8_t> bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(bytes.data(), bytes.size(), writable_bytes_of(digest));
  return digest;
}

// No exception may unwind through BoringSSL.
template <typename Result, typename Decide>
Result guarded(HostedSsl& hosted, Result on_failure, const Decide& decide) {
  try {
    return decide();
  } catch (const std::exception& exception) {
    hosted.explain(exception.what(), error_from(exception).unsupported());
    return on_failure;
  }
}

}  // namespace

void Handshake::install_callbacks(SSL_CTX* context) {
  static constexpr SSL_TICKET_AEAD_METHOD kTickets = {
      [](SSL*) { return TicketSealer::kOverheadBytes; },
      [](SSL* ssl, std::uint8_t* out, std::size_t* size, std::size_t room, const std::uint8_t* in, std::size_t given) {
        *size = of(ssl).context_->ticket_sealer().seal({in, given}, {out, room}).value_or(0);
        if (SSL_version(ssl) < TLS1_3_VERSION) of(ssl).ticket_digest_ = sha256_of({out, *size});
        return *size > 0 ? 1 : 0;
      },
      [](SSL* ssl, std::uint8_t* out, std::size_t* size, std::size_t room, const std::uint8_t* in, std::size_t given) {
        *size = of(ssl).context_->ticket_sealer().open({in, given}, {out, room}).value_or(0);
        return *size > 0 ? ssl_ticket_aead_success : ssl_ticket_aead_ignore_ticket;
      }};
  const auto on_certificate = [](SSL* ssl, void*) {
    return guarded(of(ssl).hosted_, false, [&] { return of(ssl).on_certificate_needed(); }) ? 1 : 0;
  };
  SSL_CTX_set_ticket_aead_method(context, &kTickets);
  SSL_CTX_set_cert_cb(context, on_certificate, nullptr);
  SSL_CTX_set_select_certificate_cb(context, [](const SSL_CLIENT_HELLO* hello) {
    Handshake& self = of(hello->ssl);
    return guarded(self.hosted_, ssl_select_cert_error, [&] { return self.on_client_hello(*hello); });
  });
}

Handshake::Handshake(HostedSsl& hosted, std::shared_ptr<const Context> context, proto::HandshakeParameters parameters)
    : hosted_(hosted), ssl_(hosted.ssl()), parameters_(std::move(parameters)) {
  must(SSL_set_app_data(ssl_, this));
  SSL_set_shed_handshake_config(ssl_, 1);
  adopt(std::move(context));
  context_->configure(ssl_);
  if (context_->settings().server()) {
    SSL_set_accept_state(ssl_);
  } else {
    start_client();
  }
}

Handshake::~Handshake() { SSL_set_app_data(ssl_, nullptr); }

Handshake& Handshake::of(const SSL* ssl) { return *static_cast<Handshake*>(SSL_get_app_data(ssl)); }

void Handshake::adopt(std::shared_ptr<const Context> context) {
  credentials_ = context->credentials();
  context_ = std::move(context);
  set_verify_mode();
}

// The mode is set on the SSL itself, because SSL_set_SSL_CTX does not carry the mode over. Under SSL_VERIFY_NONE a
// client would ignore the callback's refusal, so a client that verifies nothing says so in the callback.
void Handshake::set_verify_mode() {
  const proto::TlsConfig& settings = context_->settings();
  int mode = settings.server() && !settings.verify_peer() ? SSL_VERIFY_NONE : SSL_VERIFY_PEER;
  if (settings.verify_peer() && !settings.allow_no_peer_certificate()) mode |= SSL_VERIFY_FAIL_IF_NO_PEER_CERT;
  SSL_set_custom_verify(ssl_, mode, [](SSL* ssl, std::uint8_t* alert) {
    *alert = SSL_AD_BAD_CERTIFICATE;
    return guarded(of(ssl).hosted_, ssl_verify_invalid, [&] { return of(ssl).on_peer_certificates(*alert); });
  });
}

void Handshake::start_client() {
  SSL_set_connect_state(ssl_);
  const std::string& name = parameters_.server_name();
  if (name.find('\0') != std::string::npos || (!name.empty() && !SSL_set_tlsext_host_name(ssl_, name.c_str()))) {
    ERR_clear_error();
    throw Failure(proto::Error::OPTION, "this is not a host name", "server_name_indication");
  }
  if (!context_->settings().resume_tls12()) SSL_set_options(ssl_, SSL_OP_NO_TICKET);
  const std::string binding = bind_sessions(name);
  const std::string& offered = parameters_.session();
  if (offered.empty() || parameters_.pause_at_hello()) return;
  const bssl::UniquePtr<SSL_SESSION> session(
      SSL_SESSION_from_bytes(bytes_of(offered), offered.size(), context_->native()));
  ERR_clear_error();
  if (!session) return;
  unsigned size = 0;
  const std::uint8_t* made_under = SSL_SESSION_get0_id_context(session.get(), &size);
  if (view_of(made_under, size) == binding) SSL_set_session(ssl_, session.get());
}

// Resumption checks no certificate, so a session is tied to everything that decided whether its peer was let in.
std::string Handshake::bind_sessions(std::string_view server_name) {
  proto::HandshakeParameters checks = parameters_;
  checks.clear_session();
  checks.clear_trace();
  Digest digest;
  digest.add(context_->policy()).add(server_name).add(checks.SerializeAsString());
  for (const auto& credential : credentials_) digest.add(credential->fingerprint());
  std::string binding = digest.finish();
  must(SSL_set_session_id_context(ssl_, bytes_of(binding), binding.size()));
  return binding;
}

Step Handshake::advance(proto::HandshakeProgress& progress) {
  if (hosted_.has_failed()) return Step::failed;
  const int result = question_ ? -1 : SSL_do_handshake(ssl_);
  if (question_) {
    progress = *question_;
    return Step::paused;
  }
  if (result == 1) return finish(*progress.mutable_established());
  if (SSL_get_error(ssl_, result) == SSL_ERROR_WANT_READ) return Step::needs_input;
  return fail();
}

Step Handshake::fail() {
  if (const std::optional<std::uint8_t> alert = hosted_.received_alert()) {
    const bool answers_hello = !SSL_is_server(ssl_) && !hosted_.has_peer_certificates();
    hosted_.diagnose(diagnose_alert(ssl_, *alert, answers_hello, *context_));
  } else {
    // BoringSSL looks at the key's curve first, and a client that has only DHE or RSA key exchange names no curves.
    const bool shares_no_suite = SSL_is_server(ssl_) && !suite_keys_.rsa && !suite_keys_.ecdsa;
    if (shares_no_suite && ERR_equals(ERR_peek_error(), ERR_LIB_SSL, SSL_R_WRONG_CURVE) &&
        SSL_version(ssl_) < TLS1_3_VERSION) {
      hosted_.explain("no shared cipher", true);
    }
    hosted_.diagnose(diagnose_mismatch(ERR_peek_error(), hosted_.client_hello(), *context_, credentials_));
  }
  hosted_.record_failure();
  return Step::failed;
}

Step Handshake::finish(proto::Established& established) {
  if (auto objection = context_->algorithms().objection(ssl_)) {
    hosted_.refuse(SSL_AD_INSUFFICIENT_SECURITY, std::move(*objection));
    return Step::failed;
  }
  describe(ssl_, established);
  established.set_server_name(std::string(hosted_.server_name()));
  if (!ticket_digest_.empty() && !established.resumed()) established.set_session_id(ticket_digest_);
  const proto::TlsConfig& settings = context_->settings();
  const bool is_tls13 = SSL_version(ssl_) >= TLS1_3_VERSION;
  if (!settings.server() && !is_tls13 && settings.resume_tls12() && !established.resumed()) {
    established.set_session(encode_session(SSL_get_session(ssl_)));
  }
  // An empty write sends the tickets now. BoringSSL would otherwise hold them until the first data.
  if (settings.server() && is_tls13 && settings.resume_tls13()) SSL_write(ssl_, "", 0);
  ERR_clear_error();
  return Step::established;
}

void Handshake::answer(const proto::HandshakeAnswer& answer, std::shared_ptr<const Context> context) {
  if (!question_) throw Failure(proto::Error::BAD_REQUEST, "the handshake is not paused");
  const bool at_hello = question_->has_hello();
  if (context && (!at_hello || context->settings().server() != context_->settings().server())) {
    throw Failure(proto::Error::BAD_REQUEST, "the configuration can change only after a hello, and not in its role");
  }
  if (answer.has_alert()) {
    if (!at_hello) hosted_.diagnose(diagnose_refusal(question_->verification(), answer.reason()));
    hosted_.refuse(static_cast<std::uint8_t>(answer.alert()), answer.reason());
  } else if (at_hello) {
    if (context) adopt(std::move(context));
    if (answer.has_parameters()) parameters_ = answer.parameters();
    if (parameters_.trace()) hosted_.trace();
    hello_answered_ = true;
    if (SSL_is_server(ssl_)) {
      must(SSL_set_SSL_CTX(ssl_, context_->native()) != nullptr);
      context_->configure(ssl_);
    }
  } else {
    peer_accepted_ = true;
  }
  question_.reset();
}

ssl_select_cert_result_t Handshake::on_client_hello(const SSL_CLIENT_HELLO& hello) {
  hosted_.note_client_hello(hello, parameters_.alerts_like_otp());
  if (parameters_.pause_at_hello() && !hello_answered_) {
    proto::Hello& asked = *question_.emplace().mutable_hello();
    asked.set_extensions(std::string(view_of(hello.extensions, hello.extensions_len)));
    asked.set_server_name(std::string(hosted_.server_name()));
    return ssl_select_cert_retry;
  }
  if (credentials_.empty()) {
    hosted_.explain("the server has no certificate for this connection");
    return ssl_select_cert_error;
  }
  suite_keys_ = suite_keys_of(hello, context_->algorithms());
  return ssl_select_cert_success;
}

// A server comes here once the version is settled, and before any session is looked up.
bool Handshake::on_certificate_needed() {
  const Credential* chosen = choose_credential(credentials_, ssl_, context_->algorithms(), suite_keys_);
  if (!SSL_is_server(ssl_)) return chosen == nullptr || chosen->install(ssl_);
  context_->algorithms().apply_version(ssl_);
  const proto::TlsConfig& settings = context_->settings();
  if (SSL_version(ssl_) >= TLS1_3_VERSION ? settings.resume_tls13() : settings.resume_tls12()) {
    bind_sessions(hosted_.server_name());
  } else {
    SSL_set_options(ssl_, SSL_OP_NO_TICKET);
    const std::string unique = random_bytes(SSL_MAX_SID_CTX_LENGTH);
    must(SSL_set_session_id_context(ssl_, bytes_of(unique), unique.size()));
  }
  // If none suits, BoringSSL finds the reason and the alert.
  return (chosen != nullptr ? *chosen : *credentials_.front()).install(ssl_);
}

// A client's pause at the hello is here: the first point after it at which BoringSSL can wait.
ssl_verify_result_t Handshake::on_peer_certificates(std::uint8_t& alert) {
  hosted_.note_peer_certificates();
  if (parameters_.pause_at_hello() && !hello_answered_) {
    proto::Hello& asked = *question_.emplace().mutable_hello();
    asked.set_version(SSL_version(ssl_));
    asked.set_alpn(alpn_of(ssl_));
    return ssl_verify_retry;
  }
  const bool is_checked = context_->settings().verify_peer() || parameters_.pause_to_verify();
  return is_checked && !peer_accepted_ ? judge_peer(alert) : ssl_verify_ok;
}

ssl_verify_result_t Handshake::judge_peer(std::uint8_t& alert) {
  proto::Verification verification = context_->trust().examine(SSL_get0_peer_certificates(ssl_), parameters_);
  ERR_clear_error();
  end_session_at(ssl_, verification.not_after());
  const auto& flaws = verification.paths(0).flaws();
  if (is_left_to_caller(verification, parameters_)) {
    *question_.emplace().mutable_verification() = std::move(verification);
    return ssl_verify_retry;
  }
  if (flaws.empty() && !verification.has_wrong_name()) return ssl_verify_ok;
  const proto::Flaw& flaw = flaws.empty() ? verification.wrong_name() : flaws[0];
  alert = static_cast<std::uint8_t>(flaw.alert());
  hosted_.explain(flaw.text(), !verification.has_wrong_name() && !shows_distrust(verification.paths(0)));
  hosted_.diagnose(diagnose_refusal(verification, flaw.text()));
  return ssl_verify_invalid;
}

}  // namespace ssl2::tls
