// The fuzzer `records` compares the layer with BoringSSL's. These tests cover what it cannot reach or does not judge.
#include <gtest/gtest.h>

#include <thread>

#include "service/handover/state.pb.h"
#include "tests/service/record/forger.h"

namespace ssl2::record::test {
namespace {

using Status = Reader::Status;

constexpr std::uint32_t kMaxTicketBytes = 40000;

std::string pattern(std::size_t size) {
  std::string text(size, '\0');
  for (std::size_t at = 0; at < size; ++at) text[at] = static_cast<char>(at * 7 + at / 251);
  return text;
}

std::string alert(int level, Alert description) { return {static_cast<char>(level), static_cast<char>(description)}; }

// A client's layer, and its server as a layer or as a forger.
class Records : public testing::TestWithParam<Suite> {
 protected:
  static TrafficKey key(Role sender, std::uint64_t sequence = 0) {
    const std::string material = pattern(200).substr(sender == Role::client ? 0 : 100);
    if (GetParam().version == Version::tls13) {
      return TrafficKey::from_secret(GetParam().cipher, bytes_of(material), sequence);
    }
    return TrafficKey::from_key_block(GetParam().cipher, bytes_of(material), sender, sequence);
  }

  static Layer layer(Role role, Writer::Limits limits = {}, std::uint64_t sequence = 0) {
    const Role peer = role == Role::client ? Role::server : Role::client;
    return {Reader(key(peer, sequence), role, kMaxTicketBytes), Writer(key(role, sequence), limits)};
  }

  // The client must refuse the stream with this alert, tell the server so, and write nothing more.
  void expect_refusal(const std::string& stream, Alert expected, const std::string& plaintext = "") {
    const Outcome outcome = feed(client, stream, up);
    EXPECT_EQ(outcome.plaintext, plaintext);
    ASSERT_EQ(outcome.status, Status::failed);
    EXPECT_EQ(client.fault()->alert, expected);
    EXPECT_FALSE(client.write(bytes_of("late"), up));
    ASSERT_EQ(feed(server, up.take(), down).status, Status::failed);
    EXPECT_TRUE(server.fault()->received());
    EXPECT_EQ(server.fault()->alert, expected);
    EXPECT_EQ(down.take(), "");
  }

  // `limit` such records may come in a row, data starts the count again, and one more is refused.
  void expect_limit(int limit, const std::function<std::string()>& record) {
    std::string stream;
    for (int count = 0; count < limit; ++count) stream += record();
    stream += forger.seal(ContentType::data, pattern(2000));
    for (int count = 0; count < limit; ++count) stream += record();
    ASSERT_EQ(feed(client, stream, up).status, Status::needs_input);
    expect_refusal(record(), Alert::unexpected_message);
  }

  // As an upgrade does.
  void move_client() {
    saved::Session session;
    Exporter{.suite = GetParam(), .secret = {}}.save(session);
    client.save(session);
    saved::Session copy;
    ASSERT_TRUE(copy.ParseFromString(session.SerializeAsString()));
    client = Layer::restore(copy);
  }

  Layer client = layer(Role::client);
  Layer server = layer(Role::server);
  Forger forger{key(Role::server)};
  Pipe up;
  Pipe down;
};

class Tls13Records : public Records {};

TEST_P(Records, CarryDataInPiecesOfAnySizeIntoRoomOfAnySize) {
  const std::string data = pattern(40000);
  for (const std::size_t piece : {1, 4, 5, 6, 1000, 16406, 100000}) {
    for (const std::size_t room : {1, 4096, 16383, 16384, 100000}) {
      ASSERT_TRUE(server.write(bytes_of(data), down));
      ASSERT_TRUE(feed(client, down.take(), up, piece, room).plaintext == data) << piece << " " << room;
      EXPECT_EQ(client.held_bytes(), 0);
    }
  }
}

TEST_P(Records, CarryEverySizeAroundACipherBlock) {
  for (std::size_t size = 960; size < 1100; ++size) {
    ASSERT_EQ(feed(client, forger.seal(ContentType::data, pattern(size)), up, SIZE_MAX, size).plaintext, pattern(size));
  }
}

TEST_P(Records, DeliverNothingOfADamagedRecord) {
  const std::string sound = forger.seal(ContentType::data, "sound");
  const std::string second = forger.seal(ContentType::data, pattern(1100));
  for (std::size_t at = 0; at < second.size(); ++at) {
    std::string damaged = second;
    damaged[at] ^= 1;
    Layer reader = layer(Role::client);
    const Outcome outcome = feed(reader, sound + damaged + std::string(300, 'x'), up);
    ASSERT_EQ(outcome.plaintext, "sound") << at;
    ASSERT_EQ(outcome.status, Status::failed) << at;
  }
}

TEST_P(Records, MoveAfterAnyByte) {
  const bool is_tls13 = GetParam().version == Version::tls13;
  std::string stream = forger.seal(ContentType::data, pattern(50));
  if (is_tls13) {
    stream += forger.seal(ContentType::handshake, ticket("name").substr(0, 9));
    stream += forger.seal(ContentType::handshake, ticket("name").substr(9));
    stream += forger.update_key(true);
  }
  stream += forger.seal(ContentType::data, "end");
  std::string plaintext;
  for (char each : stream) {
    Bytes input = std::as_writable_bytes(std::span(&each, 1));
    for (Status status = Status::needs_room; status == Status::needs_room; move_client()) {
      std::array<std::byte, 7> room{};
      const Reader::Read read = client.read(input, room, up);
      plaintext += text_of(ConstBytes(room).first(read.bytes));
      status = read.status;
    }
  }
  EXPECT_EQ(plaintext, pattern(50) + "end");
  EXPECT_EQ(up.tickets.size(), is_tls13 ? 1 : 0);

  Layer unmoved = layer(Role::client);
  Pipe expected;
  feed(unmoved, stream, expected);
  for (int count = 0; count < 2; ++count, move_client()) {
    ASSERT_TRUE(client.write(bytes_of("reply"), up) && unmoved.write(bytes_of("reply"), expected));
  }
  EXPECT_EQ(up.take(), expected.take());
}

TEST_P(Records, MoveWithTheirLimitsAndFaults) {
  for (int count = 0; count < Reader::kMaxEmptyRecords; ++count) feed(client, forger.seal(ContentType::data, ""), up);
  move_client();
  expect_refusal(forger.seal(ContentType::data, ""), Alert::unexpected_message);
  const std::string reason = client.fault()->reason;
  move_client();
  ASSERT_TRUE(client.fault());
  EXPECT_EQ(client.fault()->reason, reason);
  EXPECT_FALSE(client.write(bytes_of("late"), up));
}

TEST_P(Records, RefuseAReplay) {
  const std::string record = forger.seal(ContentType::data, "once");
  expect_refusal(record + record, Alert::bad_record_mac, "once");
}

TEST_P(Records, RefuseTooMuchContent) {
  expect_refusal(forger.seal(ContentType::data, pattern(kMaxPlaintextBytes + 1)), Alert::record_overflow);
}

TEST_P(Records, RefuseAnOversizedHeaderBeforeItsBody) { expect_refusal("\27\3\3\377\377", Alert::record_overflow); }

TEST_P(Records, LimitEmptyRecords) {
  expect_limit(32, [this] { return forger.seal(ContentType::data, ""); });
}

TEST_P(Records, LimitWarnings) {
  expect_limit(4, [this] { return forger.seal(ContentType::alert, alert(1, Alert::user_canceled)); });
}

TEST_P(Records, EndOneDirectionAtCloseNotify) {
  ASSERT_TRUE(server.write(bytes_of("last"), down));
  server.send_close_notify(down);
  EXPECT_FALSE(server.write(bytes_of("late"), down));
  const Outcome outcome = feed(client, down.take() + "never read", up);
  EXPECT_EQ(outcome.plaintext, "last");
  EXPECT_EQ(outcome.status, Status::close_notify);
  ASSERT_TRUE(client.write(bytes_of("reply"), up));
  EXPECT_EQ(feed(server, up.take(), down).plaintext, "reply");
}

TEST_P(Records, KeepToTheFragmentLength) {
  Layer writer = layer(Role::server, {.fragment_bytes = 512});
  ASSERT_TRUE(writer.write(bytes_of(pattern(1025)), down));
  const std::size_t full = forger.seal(ContentType::data, pattern(512)).size();
  EXPECT_EQ(down.waiting().size(), 3 * full - 511);
  EXPECT_EQ(feed(client, down.take(), up).plaintext, pattern(1025));
}

TEST_P(Records, NeverLetASequenceNumberWrap) {
  forger.key.sequence = UINT64_MAX - 1;
  Layer reader = layer(Role::client, {}, UINT64_MAX - 1);
  const std::string last = forger.seal(ContentType::data, pattern(2000));
  EXPECT_EQ(feed(reader, last + forger.seal(ContentType::data, pattern(2000)), up).plaintext, pattern(2000));
  EXPECT_EQ(reader.fault().value().alert, Alert::internal_error);
  EXPECT_FALSE(layer(Role::server, {}, UINT64_MAX).write(bytes_of("x"), down));
  EXPECT_EQ(down.take(), "");
}

TEST_P(Records, GoOnFromACopyInTheMiddleOfARecord) {
  ASSERT_TRUE(server.write(bytes_of(pattern(3000)), down));
  const std::string stream = down.take();
  EXPECT_EQ(feed(client, stream.substr(0, 1500), up).plaintext, "");
  Layer copy = std::exchange(client, layer(Role::server));
  EXPECT_EQ(feed(copy, stream.substr(1500), up).plaintext, pattern(3000));
}

TEST_P(Records, WipeADroppedKey) {
  alignas(TrafficKey) std::array<char, sizeof(TrafficKey)> storage{};
  auto* placed = new (storage.data()) TrafficKey(key(Role::client));
  const std::string start = text_of(ConstBytes(placed->key).first(16));
  const auto holds_key = [&] { return std::string_view(storage.data(), storage.size()).find(start) != start.npos; };
  ASSERT_TRUE(holds_key());
  placed->~TrafficKey();
  EXPECT_FALSE(holds_key());
}

// A client can write to a ring at any time. That may spoil its own bytes, but no tag, type or length.
TEST_P(Records, StaySoundWhileThePlaintextIsRewritten) {
  std::vector<std::byte> ring(5003);
  const std::jthread scribbler([&ring](const std::stop_token& stop) {
    for (unsigned round = 0; !stop.stop_requested(); ++round) {
      const auto value = static_cast<std::byte>(round % 24);
      for (volatile std::byte& each : ring) each = value;
    }
  });
  for (int round = 0; round < 5000; ++round) {
    ASSERT_TRUE(server.write(ring, down));
    const Reader::Read read = client.read(down.waiting(), ring, up);
    ASSERT_EQ(read.status, Status::needs_input);
    ASSERT_EQ(read.bytes, ring.size());
  }
}

TEST_P(Tls13Records, RemovePadding) {
  for (const std::size_t padding : {0, 1, 15, 16, 17, 5000, 0}) {
    Layer fresh = layer(Role::client, {}, forger.key.sequence);
    const std::string content = pattern(2000) + "\27" + std::string(40, '\0');
    const std::string record = forger.seal(ContentType::data, content, padding);
    EXPECT_EQ(feed(fresh, record, up).plaintext, content);
    EXPECT_EQ(feed(client, record, up).plaintext, content);
  }
  expect_refusal(forger.seal_as_is(ContentType::data, std::string(2000, '\0')), Alert::decrypt_error);
}

TEST_P(Tls13Records, LimitKeyUpdates) {
  expect_limit(32, [this] { return forger.update_key(false); });
}

TEST_P(Tls13Records, AnswerManyRequestsForAKeyUpdateOnceWithTheNextData) {
  for (int count = 0; count < 3; ++count) feed(client, forger.update_key(true), up);
  EXPECT_EQ(up.take(), "");
  ASSERT_TRUE(client.write(bytes_of("x"), up));
  Forger expected{key(Role::client)};
  const std::string update = expected.update_key(false);
  EXPECT_EQ(up.take(), update + expected.seal(ContentType::data, "x"));
}

// RFC 8446 takes only an update that asks for nothing as an answer.
TEST_P(Tls13Records, StillAnswerARequestAfterMakingOne) {
  feed(client, forger.update_key(true), up);
  ASSERT_TRUE(client.update_key(true, up));
  ASSERT_TRUE(client.write(bytes_of("x"), up));
  Forger expected{key(Role::client)};
  std::string updates = expected.update_key(true);
  updates += expected.update_key(false);
  EXPECT_EQ(up.take(), updates + expected.seal(ContentType::data, "x"));
}

// A peer that only listens sends nothing but these answers.
TEST_P(Tls13Records, LimitOnlyKeyUpdatesThatWereNotAskedFor) {
  for (int count = 0; count < 300; ++count) ASSERT_TRUE(client.update_key(true, up));
  for (int count = 0; count < 300 + 32; ++count) feed(client, forger.update_key(false), up);
  EXPECT_FALSE(client.fault());
  feed(client, forger.update_key(false), up);
  EXPECT_TRUE(client.fault());
}

TEST_P(Tls13Records, ChangeKeysAfterEightMillionRecords) {
  constexpr std::uint64_t kLast = (std::uint64_t{1} << 23U) - 1;
  ASSERT_TRUE(layer(Role::server, {.fragment_bytes = 1}, kLast).write(bytes_of("ab"), down));
  forger.key.sequence = kLast;
  std::string expected = forger.seal(ContentType::data, "a");
  expected += forger.update_key(false);
  EXPECT_EQ(down.take(), expected + forger.seal(ContentType::data, "b"));
}

TEST_P(Tls13Records, GatherTicketsFromSeveralRecordsUpToTheLimit) {
  const std::string largest = ticket(pattern(kMaxTicketBytes - 14));
  const std::string both = largest + ticket("small");
  for (std::size_t at = 0; at < both.size(); at += 13335) {
    feed(client, forger.seal(ContentType::handshake, both.substr(at, 13335)), up);
  }
  EXPECT_TRUE(up.tickets == (std::vector{largest, ticket("small")}));
  const std::string start = ticket(pattern(kMaxTicketBytes - 13)).substr(0, kMessageHeaderBytes);
  expect_refusal(forger.seal(ContentType::handshake, start), Alert::illegal_parameter);
}

std::vector<Suite> suites(std::initializer_list<Version> versions) {
  std::vector<Suite> all;
  for (const Version version : versions) {
    for (const Cipher each : {Cipher::aes128_gcm, Cipher::aes256_gcm, Cipher::chacha20_poly1305}) {
      all.push_back({version, each});
    }
  }
  return all;
}

std::string name_of(const testing::TestParamInfo<Suite>& suite) {
  constexpr std::array kCiphers{"Aes128", "Aes256", "ChaCha"};
  return std::string(suite.param.version == Version::tls13 ? "Tls13" : "Tls12") +
         kCiphers.at(static_cast<std::size_t>(suite.param.cipher));
}

INSTANTIATE_TEST_SUITE_P(Suites, Records, testing::ValuesIn(suites({Version::tls12, Version::tls13})), name_of);
INSTANTIATE_TEST_SUITE_P(Suites, Tls13Records, testing::ValuesIn(suites({Version::tls13})), name_of);

}  // namespace
}  // namespace ssl2::record::test
