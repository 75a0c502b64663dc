#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "service/config/config.h"

// Values that the configuration spells inside strings. Each parser gives nothing if the text is malformed.
namespace ssl2::config {

std::string_view trim(std::string_view text);

std::optional<std::uint64_t> parse_number(std::string_view text, std::uint64_t max);  // "443"
std::optional<std::uint64_t> parse_size(std::string_view text);                       // "512 MiB"
std::optional<PortRange> parse_port_range(std::string_view text);                     // "443", "8000-8999"
std::optional<proto::Address> parse_address(std::string_view text);                   // "127.0.0.1:80", "[::1]:80"

}  // namespace ssl2::config
