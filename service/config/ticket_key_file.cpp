#include "service/config/ticket_key_file.h"

#include <algorithm>
#include <stdexcept>

#include "service/config/notation.h"
#include "service/hex.h"

namespace ssl2::config {
namespace {

constexpr std::string_view kFormat = "ssl2-ticket-keys";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::size_t kKeyBytes = 32;
constexpr int kMaxKeys = 16;

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  if (text.starts_with('\r')) text.remove_prefix(1);
  if (text.starts_with('\n')) text.remove_prefix(1);
  return trim(line.substr(0, line.find('#')));
}

void check_header(std::string_view line) {
  if (!line.starts_with(kFormat)) throw std::runtime_error("the file must start with \"ssl2-ticket-keys 1\", in UTF-8");
  if (trim(line.substr(kFormat.size())) != "1") throw std::runtime_error("this engine reads only version 1");
}

std::string decode_key(std::string_view digits) {
  std::string key = from_hex(digits).value_or("");
  if (key.size() != kKeyBytes) {
    throw std::runtime_error("a key must be 64 hexadecimal digits, as from `openssl rand -hex 32`");
  }
  if (key.find_first_not_of(key.front()) == std::string::npos) throw std::runtime_error("this key is not random");
  return key;
}

}  // namespace

proto::TicketKeys parse_ticket_keys(std::string_view text, const std::string& source) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  proto::TicketKeys keys;
  bool has_header = false;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = take_line(text);
    if (line.empty()) continue;
    try {
      if (keys.keys_size() == kMaxKeys) throw std::runtime_error("there may be at most 16 keys");
      std::exchange(has_header, true) ? keys.add_keys(decode_key(line)) : check_header(line);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(source + ":" + std::to_string(number) + ": " + error.what());
    }
  }
  if (keys.keys().empty()) throw std::runtime_error(source + ": the file holds no ticket key");
  return keys;
}

}  // namespace ssl2::config
