#include "service/ctl/table.h"

#include <algorithm>

namespace ssl2::ctl {

std::string lay_out(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i + 1 < widths.size(); ++i) text.append(row[i]).append(widths[i] - row[i].size() + 2, ' ');
    text.append(row.back()).append("\n");
  }
  return text;
}

std::string format_bytes(std::uint64_t bytes) {
  constexpr std::uint64_t kStep = 1024;
  if (bytes < kStep) return std::to_string(bytes) + " B";
  std::size_t unit = 0;
  for (; bytes >= kStep * kStep; ++unit) bytes /= kStep;
  const std::uint64_t tenths = bytes * 10 / kStep;
  return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + " " + std::string_view("KMGTPE")[unit] +
         "iB";
}

}  // namespace ssl2::ctl
