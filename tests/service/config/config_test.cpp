#include "service/config/config.h"

#include <gtest/gtest.h>

#include "service/config/ticket_key_file.h"

namespace ssl2::config {
namespace {

// Files in these two forms are on users' hosts: every later release must read them the same way.
constexpr std::string_view kEverySetting = R"(socket = "engine.sock"
workers = 4
worker_user = "root"
drain_seconds = 7
close_stall_seconds = 8
spin_microseconds = 0
log_level = "warning"
[metrics]
listen = "[::1]:9464"
[tickets]
key_file = "/keys"
[[allow]]
user = 1000
ports = [443, "8000-8999"]
vms = 1
connections = 2
listeners = 3
tls_configurations = 4
memory = "5 MiB"
[[allow]]
group = "root"
[identities."example.org"]
certfile = "both.pem"
users = ["root", 7]
groups = [8]
)";
constexpr std::string_view kTicketKeys = R"(ssl2-ticket-keys 1
3031323334353637383961626364656630313233343536373839616263646566
4A4b4c4d4e4f505152535455565758594a4b4c4d4e4f50515253545556575859
)";

template <typename Read>
std::string refusal(const Read& read) {
  try {
    read();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "accepted";
}

std::string with_line_ends(std::string_view text, std::string_view end) {
  std::string changed;
  for (const char c : text) changed += c == '\n' ? end : std::string_view(&c, 1);
  return changed;
}

TEST(Config, ReadsEverySetting) {
  const Config config = parse(kEverySetting, "/etc/ssl2/a.toml");
  EXPECT_EQ(config.socket, "/etc/ssl2/engine.sock");
  EXPECT_EQ(config.workers, 4U);
  EXPECT_EQ(config.worker_user, (User{0, 0}));
  EXPECT_EQ(config.drain.count(), 7);
  EXPECT_EQ(config.close_stall.count(), 8);
  EXPECT_EQ(config.spin_microseconds, 0U);
  EXPECT_EQ(config.log_level, log::Level::kWarning);
  EXPECT_EQ(config.metrics_address.value_or(proto::Address()).ip(), std::string(15, '\0') + '\1');
  EXPECT_EQ(config.ticket_key_file, "/keys");
  const Rule& rule = config.rules.at(0);
  EXPECT_EQ(rule.user, 1000U);
  EXPECT_EQ(std::tuple(rule.ports.at(0).last, rule.ports.at(1).first, rule.ports.at(1).last),
            std::tuple(443, 8000, 8999));
  const auto [vms, connections, listeners, configurations, memory] = rule.quotas;
  EXPECT_EQ(std::tuple(vms, connections, listeners, configurations, memory), std::tuple(1, 2, 3, 4, 5 << 20));
  EXPECT_EQ(config.rules.at(1).group, 0U);
  EXPECT_EQ(config.rules.at(1).quotas.connections, kUnlimited);
  const Identity& identity = config.identities.at(0);
  EXPECT_EQ(identity.name, "example.org");
  EXPECT_EQ(identity.keyfile, "/etc/ssl2/both.pem");
  EXPECT_EQ(identity.users, (std::vector<uid_t>{0, 7}));
  EXPECT_EQ(identity.groups, std::vector<gid_t>{8});
}

TEST(Config, AnEmptyFileAdmitsNobodyElse) { EXPECT_TRUE(parse("", "a.toml").rules.empty()); }

TEST(Config, ReadsWhatWindowsSaves) {
  EXPECT_EQ(parse("\xEF\xBB\xBF" + with_line_ends(kEverySetting, " \r\n"), "a.toml").rules.size(), 2U);
}

TEST(Config, ReadsNamesBeyondAscii) {
  for (const std::string name : {"caf\u00E9", "\u3042", "\uFEF7"}) {
    EXPECT_EQ(parse("[identities.'" + name + "']\ncertfile = 'c'", "a.toml").identities.at(0).name, name);
  }
}

TEST(Config, NamesTheLineAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"\nschl\u00FCssel = 1", "a.toml:2: "},
      {"\nworkers = '4'", "a.toml:2: 'workers' must be a whole number from 1 to 256, without quotes"},
      {"[metrics]\nlisten = '127.0.0.1:1'\nworkers = 1", "a.toml:3: 'workers' is not a setting of 'metrics'"},
      {"[metrics]\nlisten = 'localhost:1'", "a.toml:2: 'listen' must be an IP address and a port"},
      {"[allow]\nuser = 1", "a.toml:1: 'allow' must be written [[allow]]"},
      {"[[allow]]\nports = [1]", "a.toml:1: 'allow' needs either 'user' or 'group'"},
      {"[[allow]]\nuser = 1\n[[allow]]\nuser = 1", "a.toml:3: 'allow' repeats"},
      {"[[allow]]\nuser = 1\nconnections = -1", "a.toml:3: 'connections' must be a whole number from 0 up"},
      {"[[allow]]\nuser = 1\nports = ['9-8']", "a.toml:3: 'ports' has \"9-8\""},
      {"[[allow]]\nuser = 1\nmemory = 512", "a.toml:3: 'memory' must be a size"},
      {"[[allow]]\nuser = 1\nmemory = '99999999999999 GiB'", "a.toml:3: 'memory' must be a size"},
      {"[tickets]\nkey_file = 'k'\nrotate_seconds = 9", "a.toml:3: 'rotate_seconds' cannot be used with 'key_file'"},
      {"[identities.a]\ncertfile = '-----BEGIN X'", "a.toml:2: 'certfile' must be the path of a file"},
  };
  for (const auto& each : cases) {
    EXPECT_EQ(refusal([&] { parse(each.first, "a.toml"); }).substr(0, each.second.size()), each.second);
  }
}

TEST(TicketKeyFile, ReadsKeysInOrderHoweverItWasSaved) {
  for (const std::string_view end : {"\n", "\r\n", "\r", " \t# a note\n\n  "}) {
    for (const char* start : {"", "\xEF\xBB\xBF", "# a title\n\n"}) {
      const proto::TicketKeys keys = parse_ticket_keys(start + with_line_ends(kTicketKeys, end), "k");
      EXPECT_EQ(std::vector(keys.keys().begin(), keys.keys().end()),
                (std::vector<std::string>{"0123456789abcdef0123456789abcdef", "JKLMNOPQRSTUVWXYJKLMNOPQRSTUVWXY"}));
    }
  }
}

TEST(TicketKeyFile, NamesTheLineAndTheCause) {
  const std::string header = "ssl2-ticket-keys 1\n";
  const std::string key(kTicketKeys.substr(header.size(), 64));
  const std::vector<std::pair<std::string, std::string>> cases{
      {key, "k:1: the file must start with"},
      {"ssl2-ticket-keys 2\n" + key, "k:1: this engine reads only version 1"},
      {header, "k: the file holds no ticket key"},
      {header + key.substr(1), "k:2: a key must be 64 hexadecimal digits"},
      {header + key + key, "k:2: a key must be 64 hexadecimal digits"},
      {header + "0x" + key.substr(2), "k:2: a key must be 64 hexadecimal digits"},
      {header + std::string(64, '0'), "k:2: this key is not random"},
  };
  for (const auto& each : cases) {
    EXPECT_EQ(refusal([&] { parse_ticket_keys(each.first, "k"); }).substr(0, each.second.size()), each.second);
  }
}

}  // namespace
}  // namespace ssl2::config
