#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ssl2::ctl {

using Row = std::vector<std::string>;

// Lines with the columns aligned. Every row has as many cells as the first.
std::string lay_out(const std::vector<Row>& rows);

// "512 B" or "1.5 MiB".
std::string format_bytes(std::uint64_t bytes);

}  // namespace ssl2::ctl
