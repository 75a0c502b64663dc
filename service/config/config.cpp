#include "service/config/config.h"

#include <algorithm>

#include "service/config/document.h"
#include "service/config/notation.h"
#include "service/ledger/ledger.h"

namespace ssl2::config {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kMaxId = std::numeric_limits<uid_t>::max() - 1;
constexpr std::uint64_t kMaxSeconds = std::uint64_t{7} * 24 * 3600;
constexpr std::uint64_t kMinMemoryBytes = std::uint64_t{1} << 20U;

std::uint32_t read_count(const Value& value, std::uint32_t min, std::uint32_t max) {
  return static_cast<std::uint32_t>(value.integer(min, max));
}

User read_named_user(const Value& value) {
  const std::optional<User> user = find_user(value.text());
  if (!user) value.refuse("names \"" + value.text() + "\", which is not a user on this host");
  return *user;
}

uid_t read_user(const Value& value) {
  return value.is_integer() ? read_count(value, 0, kMaxId) : read_named_user(value).uid;
}

gid_t read_group(const Value& value) {
  if (value.is_integer()) return read_count(value, 0, kMaxId);
  const std::optional<gid_t> group = find_group(value.text());
  if (!group) value.refuse("names \"" + value.text() + "\", which is not a group on this host");
  return *group;
}

PortRange read_port_range(const Value& value) {
  const auto range = parse_port_range(value.is_integer() ? std::to_string(value.integer(0, 65535)) : value.text());
  if (!range) value.refuse("has \"" + value.text() + "\", which is neither a port nor a range such as \"8000-8999\"");
  return *range;
}

std::uint64_t read_memory(const Value& value) {
  const auto bytes = value.is_integer() ? value.integer(0, kUnlimited) : parse_size(value.text());
  if (!bytes || *bytes < kMinMemoryBytes) value.refuse("must be a size such as \"512 MiB\", and at least 1 MiB");
  return *bytes;
}

// Error messages quote paths, so a key that was pasted in place of a path must be refused without being quoted.
fs::path read_path(const Value& value, const fs::path& folder) {
  constexpr std::size_t kTicketKeyDigits = 64;
  const std::string text = value.text();
  const bool is_key =
      text.size() >= kTicketKeyDigits && text.find_first_not_of("0123456789abcdefABCDEF") == std::string::npos;
  if (is_key || text.find('\n') != std::string::npos || text.starts_with("-----BEGIN")) {
    value.refuse("must be the path of a file, not its content");
  }
  return folder / text;
}

log::Level read_log_level(const Value& value) {
  if (value.text() == "info") return log::Level::kInfo;
  if (value.text() == "warning") return log::Level::kWarning;
  if (value.text() == "error") return log::Level::kError;
  value.refuse(R"(must be "info", "warning" or "error")");
}

template <typename Read>
auto read_list(const Value& table, std::string_view key, Read read) {
  std::vector<decltype(read(table))> items;
  if (const auto list = table.find(key)) std::ranges::transform(list->elements(), std::back_inserter(items), read);
  return items;
}

Quotas read_quotas(const Value& table) {
  const auto count = [&](std::string_view key, std::uint64_t max = kUnlimited) {
    const auto value = table.find(key);
    return value ? value->integer(0, max) : kUnlimited;
  };
  const auto memory = table.find("memory");
  return {count("vms"), count("connections"), count("listeners"),
          count("tls_configurations", ledger::kMaxConfigurations), memory ? read_memory(*memory) : kUnlimited};
}

Rule read_rule(const Value& table) {
  table.allow_only({"user", "group", "ports", "vms", "connections", "listeners", "tls_configurations", "memory"});
  Rule rule{{}, {}, read_list(table, "ports", read_port_range), read_quotas(table)};
  if (const auto user = table.find("user")) rule.user = read_user(*user);
  if (const auto group = table.find("group")) rule.group = read_group(*group);
  if (rule.user.has_value() == rule.group.has_value()) table.refuse("needs either 'user' or 'group'");
  return rule;
}

void read_rules(const Value& list, std::vector<Rule>& rules) {
  for (const Value& table : list.elements()) {
    Rule rule = read_rule(table);
    const auto same = [&](const Rule& other) { return other.user == rule.user && other.group == rule.group; };
    if (std::ranges::any_of(rules, same)) table.refuse("repeats the user or group of an earlier one");
    rules.push_back(std::move(rule));
  }
}

Identity read_identity(const Value& table, const fs::path& folder) {
  table.allow_only({"certfile", "keyfile", "users", "groups"});
  const auto certfile = table.find("certfile");
  if (!certfile) table.refuse("needs a 'certfile'");
  return {table.key(), read_path(*certfile, folder), read_path(table.find("keyfile").value_or(*certfile), folder),
          read_list(table, "users", read_user), read_list(table, "groups", read_group)};
}

proto::Address read_metrics(const Value& table) {
  table.allow_only({"listen"});
  const auto listen = table.find("listen");
  if (!listen) table.refuse("needs 'listen'");
  const auto address = parse_address(listen->text());
  if (!address) listen->refuse(R"(must be an IP address and a port, such as "127.0.0.1:9464" or "[::1]:9464")");
  return *address;
}

void read_tickets(const Value& table, const fs::path& folder, Config& config) {
  table.allow_only({"key_file", "rotate_seconds"});
  if (const auto file = table.find("key_file")) config.ticket_key_file = read_path(*file, folder);
  if (const auto seconds = table.find("rotate_seconds")) {
    if (config.ticket_key_file) seconds->refuse("cannot be used with 'key_file', whose writer rotates the keys");
    config.ticket_rotation = std::chrono::seconds(seconds->integer(1, kMaxSeconds));
  }
}

void read_settings(const Value& root, const fs::path& folder, Config& config) {
  if (const auto value = root.find("socket")) config.socket = folder / value->text();
  if (const auto value = root.find("workers")) config.workers = read_count(*value, 1, kMaxWorkers);
  if (const auto value = root.find("worker_user")) config.worker_user = read_named_user(*value);
  if (const auto value = root.find("log_level")) config.log_level = read_log_level(*value);
  if (const auto value = root.find("spin_microseconds")) {
    config.spin_microseconds = read_count(*value, 0, kMaxSpinMicroseconds);
  }
  if (const auto value = root.find("drain_seconds")) {
    config.drain = std::chrono::seconds(value->integer(0, kMaxSeconds));
  }
  if (const auto value = root.find("close_stall_seconds")) {
    config.close_stall = std::chrono::seconds(value->integer(1, kMaxCloseStallSeconds));
  }
  if (const auto value = root.find("watchdog_seconds")) {
    config.watchdog = std::chrono::seconds(value->integer(0, kMaxSeconds));
  }
}

}  // namespace

Config parse(std::string_view text, const fs::path& source) {
  const Value root = Value::parse(text, source);
  root.allow_only({"socket", "workers", "worker_user", "spin_microseconds", "drain_seconds", "close_stall_seconds",
                   "watchdog_seconds", "log_level", "metrics", "tickets", "allow", "identities"});
  const fs::path folder = source.parent_path();
  Config config;
  read_settings(root, folder, config);
  if (const auto table = root.find("metrics")) config.metrics_address = read_metrics(*table);
  if (const auto table = root.find("tickets")) read_tickets(*table, folder, config);
  if (const auto list = root.find("allow")) read_rules(*list, config.rules);
  if (const auto tables = root.find("identities")) {
    for (const Value& table : tables->members()) config.identities.push_back(read_identity(table, folder));
  }
  return config;
}

}  // namespace ssl2::config
