#include "service/tls/session.h"

#include <gtest/gtest.h>

#include <array>
#include <ctime>

#include "service/tls/compiled_context.h"

#include "tests/service/record/pipe.h"
#include "tests/service/tls/certificates.h"

namespace ssl2::tls::test {
namespace {

using Step = Session::Step;

constexpr std::uint32_t kUser = 1000;

// One end of a connection in memory.
struct End final : SessionHost {
  std::span<std::byte>& waiting_ciphertext() override { return inbox.waiting(); }
  std::span<std::byte> append_ciphertext(std::size_t size) override { return peer->inbox.append_ciphertext(size); }
  void notify(proto::TlsNotice notice) override { ticket = notice.ticket(); }

  void reset() {
    inbox.take();
    ticket.clear();
    step = Step::needs_input;
    progress.Clear();
  }

  void shake() {
    if (step == Step::needs_input) step = session->handshake(progress);
  }

  [[nodiscard]] bool write(const std::string& text) const { return session->write(std::as_bytes(std::span(text))); }

  [[nodiscard]] std::string read() const {
    std::string text;
    std::array<char, 4096> buffer{};
    while (const std::size_t size = session->read(std::as_writable_bytes(std::span(buffer))).bytes) {
      text.append(buffer.data(), size);
    }
    return text;
  }

  End* peer = nullptr;
  record::test::Pipe inbox;
  std::string ticket;
  std::unique_ptr<Session> session;
  Step step = Step::needs_input;
  proto::HandshakeProgress progress;
};

proto::TicketKeys ticket_keys(const std::string& letters) {
  proto::TicketKeys keys;
  for (const char letter : letters) keys.add_keys(std::string(32, letter));
  return keys;
}

// How many seconds the clock of BoringSSL's sessions is ahead, for clients and for servers.
std::array<long, 2> seconds_ahead;

template <bool kServer>
std::shared_ptr<const Context> with_test_clock(std::shared_ptr<const Context> context) {
  SSL_CTX_set_current_time_cb(context->native(), [](const SSL*, timeval* now) {
    *now = {.tv_sec = std::time(nullptr) + seconds_ahead[kServer], .tv_usec = 0};
  });
  return context;
}

class Sessions : public testing::Test {
 protected:
  Sessions() {
    seconds_ahead = {};
    server_config.set_server(true);
    server_config.set_resume_tls13(true);
    *server_config.add_credentials() = leaf.credential();
    client_config.set_verify_peer(true);
    client_config.set_resume_tls13(true);
    *client_config.mutable_roots() = source_of(root.pem());
    client_parameters.set_expected_name("a.test");
  }

  void connect(const std::shared_ptr<const Context>& server_context) {
    client.reset();
    server.reset();
    client.peer = &server;
    server.peer = &client;
    client.session = std::make_unique<Session>(with_test_clock<false>(compile(client_config, kUser, keyring)),
                                               client_parameters, client);
    server.session = std::make_unique<Session>(with_test_clock<true>(server_context), server_parameters, server);
    shake();
  }
  void connect() { connect(compile(server_config, kUser, keyring)); }

  void shake() {
    for (int flight = 0; flight < 4; ++flight) {
      client.shake();
      server.shake();
    }
  }

  std::string new_ticket() {
    connect();
    EXPECT_EQ(client.read(), "");
    return client.ticket;
  }

  bool resumes(const std::string& ticket, Keyring& other, std::uint32_t uid = kUser) {
    client_parameters.set_session(ticket);
    connect(compile(server_config, uid, other));
    EXPECT_EQ(server.step, Step::established);
    return server.progress.established().resumed();
  }

  void name_identity(const Issued& issued, std::uint32_t uid) {
    proto::Identities identities;
    proto::Identity& identity = *identities.add_identities();
    identity.set_name("web");
    identity.add_uids(uid);
    *identity.mutable_credential() = issued.credential();
    keyring.set_identities(identities);
    server_config.clear_credentials();
    server_config.add_credentials()->set_identity("web");
  }

  Issued root = make_authority("Root");
  Issued leaf = make_leaf("a.test", root);
  Keyring keyring;
  proto::TlsConfig client_config;
  proto::TlsConfig server_config;
  proto::HandshakeParameters client_parameters;
  proto::HandshakeParameters server_parameters;
  End client;
  End server;
};

TEST_F(Sessions, ResumeWhereverTheTicketKeyIsStillHeld) {
  keyring.set_ticket_keys(ticket_keys("a"));
  const std::string ticket = new_ticket();
  Keyring other;
  EXPECT_FALSE(resumes(ticket, other));
  other.set_ticket_keys(ticket_keys("ba"));
  EXPECT_TRUE(resumes(ticket, other));
  other.set_ticket_keys(ticket_keys("cb"));
  EXPECT_FALSE(resumes(ticket, other));
}

TEST_F(Sessions, DoNotResumeWithAnotherUsersServer) {
  const std::string ticket = new_ticket();
  EXPECT_TRUE(resumes(ticket, keyring));
  EXPECT_FALSE(resumes(ticket, keyring, kUser + 1));
}

// Each end keeps the limit by itself, while the other's clock stands still.
TEST_F(Sessions, EndTwoHoursAfterTheFullHandshakeThoughTicketsAreRenewed) {
  for (long& ahead : seconds_ahead) {
    client_parameters.clear_session();
    std::string ticket = new_ticket();
    for (const long minutes : {50, 100, 118}) {
      ahead = minutes * 60;
      ASSERT_TRUE(resumes(ticket, keyring)) << minutes;
      ASSERT_EQ(client.read(), "");
      ASSERT_NE(std::exchange(ticket, client.ticket), client.ticket);
    }
    ahead = 121L * 60;
    EXPECT_FALSE(resumes(ticket, keyring));
    ahead = 0;
  }
}

// A client that resumes is shown no certificate, and other libraries' clients do not look at the old one.
TEST_F(Sessions, EndWithTheServersOwnCertificate) {
  X509_gmtime_adj(X509_getm_notAfter(leaf.certificate.get()), 600);
  must(X509_sign(leaf.certificate.get(), root.key.get(), EVP_sha256()));
  *server_config.mutable_credentials(0) = leaf.credential();
  const std::string ticket = new_ticket();
  seconds_ahead[1] = 500;
  EXPECT_TRUE(resumes(ticket, keyring));
  seconds_ahead[1] = 601;
  EXPECT_FALSE(resumes(ticket, keyring));
}

TEST_F(Sessions, IgnoreADamagedSession) { EXPECT_FALSE(resumes(new_ticket().substr(0, 50), keyring)); }

TEST_F(Sessions, KeepTheOldTicketKeysIfTheNewAreBad) {
  const std::string ticket = new_ticket();
  proto::TicketKeys keys = ticket_keys("a");
  keys.add_keys("short");
  EXPECT_THROW(keyring.set_ticket_keys(keys), Failure);
  EXPECT_THROW(keyring.set_ticket_keys({}), Failure);
  EXPECT_TRUE(resumes(ticket, keyring));
}

TEST_F(Sessions, FollowAnIdentityAsItIsRenewedAndWithdrawn) {
  name_identity(leaf, kUser);
  const auto context = compile(server_config, kUser, keyring);
  const Issued renewed = make_leaf("a.test", root);
  name_identity(renewed, kUser);
  connect(context);
  EXPECT_EQ(client.progress.established().peer_chain(0), renewed.der());
  name_identity(renewed, kUser + 1);
  EXPECT_EQ(failure_of([&] { connect(context); }), "the engine has no identity \"web\" that user 1000 may use");
}

TEST_F(Sessions, RefuseAnIdentityWhoseKeyDoesNotMatch) {
  proto::Identity identity;
  *identity.mutable_credential() = leaf.credential();
  EXPECT_NO_THROW(validate_identity(identity));
  *identity.mutable_credential()->mutable_key() = source_of(root.key_pem());
  EXPECT_EQ(failure_of([&] { validate_identity(identity); }), "a.pem: the key does not match the certificate in a.pem");
}

TEST_F(Sessions, RefuseAChainOfTooManyCertificates) {
  for (int count = 1; count < 32; ++count) {
    *server_config.mutable_credentials(0)->add_certificates() = source_of(make_authority("Extra").pem());
  }
  connect();
  EXPECT_EQ(client.step, Step::established);
  *server_config.mutable_credentials(0)->add_certificates() = source_of(make_authority("Extra").pem());
  connect();
  EXPECT_EQ(client.step, Step::failed);
  EXPECT_TRUE(client.session->error().text().ends_with("the peer sent more than 32 certificates"));
}

// A KeyUpdate takes 27 bytes, and a record 22 beside its content.
TEST_F(Sessions, ChangeKeysAtTheLimit) {
  client_config.set_key_update_bytes(2000);
  connect();
  const std::string kilobyte(1000, 'x');
  for (int count = 0; count < 6; ++count) ASSERT_TRUE(client.write(kilobyte));
  EXPECT_EQ(server.inbox.waiting().size(), 6 * 1022 + 2 * 27);
  EXPECT_EQ(server.read().size(), 6000);
}

TEST_F(Sessions, TellThePeerOfADamagedRecordAndNameTheCause) {
  connect();
  EXPECT_EQ(client.read(), "");
  ASSERT_TRUE(server.write("damaged"));
  client.inbox.waiting().back() ^= std::byte{1};
  EXPECT_EQ(client.read(), "");
  EXPECT_EQ(client.session->error().text(),
            "TLS client: raised the fatal alert \"bad record mac\": a record is damaged or forged");
  EXPECT_EQ(server.read(), "");
  EXPECT_EQ(server.session->error().text(), "TLS server: received the fatal alert \"bad record mac\"");
  EXPECT_TRUE(server.inbox.waiting().empty());
}

TEST_F(Sessions, ReadOnAfterSendingCloseNotify) {
  connect();
  client.session->send_close_notify();
  EXPECT_FALSE(client.write("late"));
  EXPECT_EQ(client.session->error().kind(), proto::Error::CLOSED);
  std::array<std::byte, 1> byte{};
  EXPECT_EQ(server.session->read(byte).status, Session::ReadStatus::close_notify);
  ASSERT_TRUE(server.write("reply"));
  EXPECT_EQ(client.read(), "reply");
}

TEST_F(Sessions, StayPausedUntilAnswered) {
  client_parameters.set_pause_to_verify(true);
  connect();
  ASSERT_EQ(client.step, Step::paused);
  EXPECT_EQ(client.session->handshake(client.progress), Step::paused);
  EXPECT_FALSE(client.write("early"));
  EXPECT_THROW(client.session->answer({}, compile(client_config, kUser, keyring)), Failure);
  client.session->answer({}, nullptr);
  EXPECT_EQ(client.session->handshake(client.progress), Step::established);
  EXPECT_THROW(client.session->answer({}, nullptr), Failure);
}

}  // namespace
}  // namespace ssl2::tls::test
