// The secrets and records are those of RFC 8448, "Example Handshake Traces for TLS 1.3", by M. Thomson.
#include <gtest/gtest.h>

#include "tests/service/record/pipe.h"

namespace ssl2::record::test {
namespace {

std::string from_hex(std::string_view hex) {
  std::string bytes;
  for (; !hex.empty(); hex.remove_prefix(2)) {
    bytes += static_cast<char>(std::stoi(std::string(hex.substr(0, 2)), nullptr, 16));
  }
  return bytes;
}

// What one side sends after the handshake.
struct Side {
  std::string_view secret;
  std::string_view ticket;
  std::string_view data;
  std::string_view close_notify;
};

struct Trace {
  const char* name;
  Side client;
  Side server;
};

constexpr std::array kTraces{
    Trace{"Section3Simple",
          {"9e40646ce79a7f9dc05af8889bce6552875afa0b06df0087f792ebb7c17504a5", "",
           "1703030043a23f7054b62c94d0affafe8228ba55cbefacea42f914aa66bcab3f2b9819a8a5b46b395bd54a9a20441e2b"
           "62974e1f5a6292a2977014bd1e3deae63aeebb21694915e4",
           "1703030013c9872760655666b74d7ff1153efd6db6d0b0e3"},
          {"a11af9f05531f856ad47116b45a950328204b4f44bfb6b3a4b4f1f3fcb631643",
           "17030300de3a6b8f90414a97d6959c3487680de5134a2b240e6cffac116e95d41d6af8f6b580dcf3d11d63c758db289a"
           "015940252f55713e061dc13e078891a38efbcf5753ad8ef170ad3c7353d16d9da773b9ca7f2b9fa1b6c0d4a3d03f75e0"
           "9c30ba1e62972ac46f75f7b981be63439b2999ce13064615139891d5e4c5b406f16e3fc181a77ca475840025db2f0a77"
           "f81b5ab05b94c01346755f69232c86519d86cbeeac87aac347d143f9605d64f650db4d023e70e952ca49fe5137121c74"
           "bc2697687e248746d6df353005f3bce18696129c8153556b3b6c6779b37bf15985684f",
           "17030300432e937e11ef4ac740e538ad36005fc4a46932fc3225d05f82aa1b36e30efaf97d90e6dffc602dcb501a59a8"
           "fcc49c4bf2e5f0a21c0047c2abf332540dd032e167c2955d",
           "1703030013b58fd67166ebf599d24720cfbe7efa7a8864a9"}},
    Trace{"Section4Resumed",
          {"2abbf2b8e381d23dbebe1dd2a7d16a8bf484cb4950d23fb7fb7fa8547062d9a1", "",
           "1703030043b1cebce242aa201be9ae5e1cb2a9aa4b33d4e866af1edb068919237741aa031d7a74d491c99b9d4e232b74"
           "206bc6fbaa04fe78be44a9b4f54320a17eb76992afac3103",
           "17030300130facce3246bdfc6369838d6a82ae6de5d422dc"},
          {"cc21f1bf8feb7dd5fa505bd9c4b468a9984d554a993dc49e6d285598fb672691", "",
           "1703030043275e9f20acff57bc000657d3867df039cccf79047884cf75771746f740b5a83f462a0954c3581393a203a2"
           "5a7dd14141ef1a37900cdb62ff62dee1ba39ab2590cbf194",
           "17030300135b18af444e8e1eec7158fb62d8f2577d37ba5d"}},
    Trace{"Section5HelloRetryRequest",
          {"75ecf4b972525aa0dcd057c9944d4cd5d82671d8843141d7dc2a4ff15a21dc51", "", "",
           "17030300132ea6cdf749196023e2b3a49491695536426047"},
          {"5c74f87df04225db0f8209c9de6429e49435fdefa7cad61864874d12f31cfc8d", "", "",
           "1703030013519fc5075cb0884349759ff9ef6f011bb4c6f2"}},
    Trace{"Section7Compatibility",
          {"743e4c6b56cf3909d1b06d01956ccd2c4b37758449aec41d98dae44924eaa299", "", "",
           "17030300130f629155382dba23c4e2c5f7f84e6f2ed3083d"},
          {"b6b8144aa335ed3059c0c9c8f0ecabf7afc94af6643bdecdfd9210188fab7451", "", "",
           "1703030013b7257b0fecaf69d4f09e3f891e2a25d1e28845"}},
};

// The traces send the bytes from 0 to 49, or nothing.
std::string payload_of(const Side& side) {
  std::string payload;
  while (!side.data.empty() && payload.size() < 50) payload += static_cast<char>(payload.size());
  return payload;
}

TrafficKey key_of(const Side& side, std::uint64_t sequence = 0) {
  return TrafficKey::from_secret(Cipher::aes128_gcm, bytes_of(from_hex(side.secret)), sequence);
}

class Rfc8448 : public testing::TestWithParam<Trace> {};

TEST_P(Rfc8448, SealsTheSameRecords) {
  for (const Side& side : {GetParam().client, GetParam().server}) {
    Pipe pipe;
    Writer writer(key_of(side, side.ticket.empty() ? 0 : 1), {});
    ASSERT_TRUE(writer.write(bytes_of(payload_of(side)), pipe));
    writer.close(Alert::close_notify, pipe);
    EXPECT_EQ(pipe.take(), from_hex(side.data) + from_hex(side.close_notify));
  }
}

TEST_P(Rfc8448, OpensTheRecordsInPiecesOfAnySize) {
  for (const Role role : {Role::client, Role::server}) {
    const Side& peer = role == Role::client ? GetParam().server : GetParam().client;
    const std::string stream = from_hex(peer.ticket) + from_hex(peer.data) + from_hex(peer.close_notify);
    for (std::size_t piece = 1; piece <= stream.size(); ++piece) {
      Pipe host;
      Layer layer(Reader(key_of(peer), role, 0), Writer({}, {}));
      const Outcome outcome = feed(layer, stream, host, piece);
      EXPECT_EQ(outcome.plaintext, payload_of(peer));
      EXPECT_EQ(outcome.status, Reader::Status::close_notify);
      ASSERT_EQ(host.tickets.size(), peer.ticket.empty() ? 0 : 1);
      for (const std::string& ticket : host.tickets) {
        EXPECT_EQ(ticket.size(), 205);
        EXPECT_TRUE(ticket.starts_with(from_hex("040000c90000001efad6aac5")));
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Traces, Rfc8448, testing::ValuesIn(kTraces), [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace ssl2::record::test
