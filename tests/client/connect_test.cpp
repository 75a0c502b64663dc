#include <cerrno>

#include "tests/client/fixture.h"

namespace ssl2::test {
namespace {

using ClientConnect = ClientTest;
using enum Error::Code;

TEST_F(ClientConnect, ReportsAddressesAndWhatWasNegotiated) {
  ListenOptions listening = server_options();
  listening.tls.alpn = {"h2"};
  const Listener listener = engine->listen(0, listening, kTimeout);
  std::future<Connection> accepted = answer(listener);
  ConnectOptions options = client_options();
  options.tls.alpn = {"http/1.1", "h2"};
  options.tls.groups = {23};
  options.server_name = "localhost";
  const Connection client = dial(listener, options);
  const Connection server = accepted.get();

  EXPECT_EQ(listener.address().ip, "127.0.0.1");
  EXPECT_EQ(client.peer_address(), listener.address());
  EXPECT_EQ(client.local_address(), server.peer_address());
  EXPECT_EQ(client.negotiated().version, 0x0304);
  EXPECT_EQ(client.negotiated().group, 23);
  EXPECT_EQ(client.negotiated().alpn, "h2");
  EXPECT_EQ(client.negotiated().peer_chain.size(), 1U);
  EXPECT_EQ(server.negotiated().server_name, "localhost");
}

TEST_F(ClientConnect, RefusesAnUnknownIssuerUnlessToldNotToVerify) {
  const Listener listener = listen();
  auto refused_one = answer(listener);
  EXPECT_TRUE(fails(
      alert, [&] { dial(listener, {}); }, "give its certificate in roots_file"));
  EXPECT_THROW(refused_one.get(), Error);
  auto admitted = answer(listener);
  dial(listener, {.verify = false}).send("in");
  Connection server = admitted.get();
  EXPECT_EQ(receive(server, 2), "in");
}

TEST_F(ClientConnect, RefusesACertificateForAnotherNameOrAddress) {
  const Listener listener = listen();
  for (const char* name : {"other.test", "127.0.0.2"}) {
    ConnectOptions options = client_options();
    options.server_name = name;
    auto server = answer(listener);
    EXPECT_TRUE(fails(alert, [&] { dial(listener, options); })) << name;
    EXPECT_THROW(server.get(), Error);
  }
}

TEST_F(ClientConnect, AServerWithRootsRequiresAClientCertificate) {
  ListenOptions listening = server_options();
  listening.tls.roots_file = make_certificate("client");
  const Listener listener = engine->listen(0, listening, kTimeout);
  ConnectOptions options = client_options();

  auto anonymous = answer(listener);
  EXPECT_TRUE(fails(alert, [&] {
    Connection client = dial(listener, options);
    receive(client, 1);
  }));
  EXPECT_THROW(anonymous.get(), Error);

  options.tls.certificate_file = listening.tls.roots_file;
  auto known = answer(listener);
  const Connection client = dial(listener, options);
  EXPECT_EQ(known.get().negotiated().peer_chain.size(), 1U);
}

TEST_F(ClientConnect, OptionsThatCannotBeHonouredAreNamed) {
  const Listener listener = listen();
  const std::string missing = folder / "missing.pem";
  const std::string other = make_certificate("other");
  const auto listen_with = [&](const TlsOptions& tls) { engine->listen(0, {.tls = tls, .ip = "127.0.0.1"}); };
  EXPECT_TRUE(fails(
      option, [&] { listen_with({}); }, "certificate_file"));
  EXPECT_TRUE(fails(
      option, [&] { listen_with({.certificate_file = missing}); }, missing + ": No such file"));
  EXPECT_TRUE(fails(
      option, [&] { listen_with({.certificate_file = certificate, .key_file = other}); }, other));
  EXPECT_TRUE(fails(
      option, [&] { listen_with({.certificate_file = certificate, .crl_file = other}); }, "crl_file"));
  EXPECT_TRUE(fails(
      option, [&] { engine->listen(0, {.tls = server_options().tls, .ip = "nowhere"}); }, "nowhere"));
  EXPECT_TRUE(fails(
      option, [&] { dial(listener, {.tls = client_options().tls, .verify = false}); }, "roots_file"));
  EXPECT_TRUE(fails(resolve, [&] { engine->connect("", listener.address().port, client_options()); }));
}

TEST_F(ClientConnect, MoreConfigurationsThanAreCachedAllWork) {
  const Listener listener = listen();
  for (int turn = 0; turn < 80; ++turn) {
    ListenOptions options = server_options();
    options.tls.alpn = {"protocol" + std::to_string(turn)};
    engine->listen(0, options, kTimeout).close(kTimeout);
    if (turn % 40 != 39) continue;
    EXPECT_EQ(connect(listener).client.peer_address(), listener.address());
  }
}

TEST_F(ClientConnect, APortInUseIsReportedAndIsFreeAfterClose) {
  Listener listener = listen();
  const std::uint16_t port = listener.address().port;
  try {
    engine->listen(port, server_options(), kTimeout);
    ADD_FAILURE() << "two listeners share a port";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), system);
    EXPECT_EQ(error.number(), EADDRINUSE);
  }
  listener.close(kTimeout);
  EXPECT_EQ(engine->listen(port, server_options(), kTimeout).address().port, port);
}

TEST_F(ClientConnect, AHandshakeThatNobodyAnswersTimesOut) {
  const Listener listener = listen();
  EXPECT_TRUE(fails(timeout, [&] { dial(listener, client_options(), kBrief); }));
}

TEST_F(ClientConnect, AnAcceptTimeoutLosesNoConnection) {
  Listener listener = listen();
  for (int turn = 0; turn < 3; ++turn) EXPECT_TRUE(fails(timeout, [&] { listener.accept(kBrief); }));
  for (int turn = 0; turn < 3; ++turn) {
    const Pair pair = connect(listener);
    EXPECT_EQ(pair.server.peer_address(), pair.client.local_address());
  }
}

TEST_F(ClientConnect, ClosingAListenerWakesItsAcceptorsAndSparesItsConnections) {
  Listener listener = listen();
  Pair pair = connect(listener);
  auto first = answer(listener);
  auto second = answer(listener);
  EXPECT_TRUE(fails(timeout, [&] { listener.accept(kBrief); }));
  listener.close(kTimeout);
  EXPECT_TRUE(fails(closed, [&] { first.get(); }));
  EXPECT_TRUE(fails(closed, [&] { second.get(); }));
  pair.client.send("still");
  EXPECT_EQ(receive(pair.server, 5), "still");
}

}  // namespace
}  // namespace ssl2::test
