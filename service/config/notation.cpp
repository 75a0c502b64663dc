#include "service/config/notation.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace ssl2::config {
namespace {

constexpr std::uint64_t kMaxPort = 65535;

constexpr auto kUnits = std::to_array<std::pair<std::string_view, std::uint64_t>>({
    {"KiB", 1U << 10U},
    {"MiB", 1U << 20U},
    {"GiB", 1U << 30U},
    {"kB", 1'000},
    {"KB", 1'000},
    {"MB", 1'000'000},
    {"GB", 1'000'000'000},
});

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kBlanks)));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::optional<std::uint64_t> parse_number(std::string_view text, std::uint64_t max) {
  text = trim(text);
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number > max) return std::nullopt;
  return number;
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  for (const auto& [unit, bytes] : kUnits) {
    if (!text.ends_with(unit)) continue;
    const auto count = parse_number(text.substr(0, text.size() - unit.size()), kUnlimited / bytes);
    return count ? std::optional(*count * bytes) : std::nullopt;
  }
  return std::nullopt;
}

std::optional<PortRange> parse_port_range(std::string_view text) {
  const std::size_t dash = text.find('-');
  const auto first = parse_number(text.substr(0, dash), kMaxPort);
  const auto last = dash == std::string_view::npos ? first : parse_number(text.substr(dash + 1), kMaxPort);
  if (!first || !last || *first > *last) return std::nullopt;
  return PortRange{static_cast<std::uint32_t>(*first), static_cast<std::uint32_t>(*last)};
}

std::optional<proto::Address> parse_address(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const auto port = parse_number(text.substr(colon + 1), kMaxPort);
  const std::string_view host = text.substr(0, colon);
  const bool v6 = host.starts_with('[') && host.ends_with(']');
  const std::string digits(v6 ? host.substr(1, host.size() - 2) : host);
  std::string ip(v6 ? sizeof(in6_addr) : sizeof(in_addr), '\0');
  if (!port || ::inet_pton(v6 ? AF_INET6 : AF_INET, digits.c_str(), ip.data()) != 1) return std::nullopt;
  proto::Address address;
  address.set_ip(ip);
  address.set_port(static_cast<std::uint32_t>(*port));
  return address;
}

}  // namespace ssl2::config
