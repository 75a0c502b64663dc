// BoringSSL's own PEM reader skips, without a word, a block behind a byte order mark or an indented BEGIN line.
#include "service/tls/pem.h"

#include <openssl/base64.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <cctype>
#include <optional>
#include <sstream>
#include <utility>

#include "service/tls/boringssl.h"

namespace ssl2::tls {
namespace {

constexpr std::size_t kMaxLabelBytes = 64;
constexpr std::string_view kSpace = " \t\n\v\f\x1a";
constexpr std::string_view kDashes = "-----";

// Line ends, JSON's escapes for them, and byte order marks.
constexpr auto kSpellings = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"\r\n", "\n"},
    {"\r", "\n"},
    {"\\r", " "},
    {"\\n", "\n"},
    {"\xef\xbb\xbf", ""},
    {"\xff\xfe", ""},
    {"\xfe\xff", ""},
});

struct Marker {
  bool begins;
  std::string label;
  std::size_t start;
  std::size_t end;
};

// PEM is ASCII, so dropping the zero bytes reads UTF-16 of either byte order. That never has three in a row.
std::string plain_text(std::string_view bytes) {
  const std::size_t zeros = bytes.find(std::string_view("\0\0\0", 3));
  std::string text(bytes.substr(0, zeros));
  std::erase(text, '\0');
  for (const auto& [spelling, meaning] : kSpellings) {
    // The search is many times faster than a replacement that finds nothing.
    if (text.find(spelling) != std::string::npos) text = boost::replace_all_copy(text, spelling, meaning);
  }
  if (zeros != std::string_view::npos) {
    throw DamagedBlock("line " + std::to_string(std::ranges::count(text, '\n') + 1) +
                       " has zero bytes: it is damaged, or is UTF-32 and must be saved as UTF-8");
  }
  return text;
}

std::optional<Marker> marker_at(std::string_view text, std::size_t start) {
  const std::string_view rest = text.substr(start + kDashes.size(), kMaxLabelBytes);
  const std::string_view words = rest.substr(0, rest.find(kDashes));
  const bool begins = words.starts_with("BEGIN ");
  if (words.size() == rest.size() || !(begins || words.starts_with("END "))) return std::nullopt;
  const auto fits = [](unsigned char each) { return std::isprint(each) != 0 && std::islower(each) == 0; };
  if (words.ends_with(' ') || !std::ranges::all_of(words, fits)) return std::nullopt;
  return Marker{begins, std::string(words.substr(words.find(' ') + 1)), start, start + kDashes.size() + words.size()};
}

// A marker ends before its closing dashes, which open the next one where files were joined without a newline.
std::optional<Marker> next_marker(std::string_view text, std::size_t from) {
  for (from = text.find(kDashes, from); from != std::string_view::npos; from = text.find(kDashes, from + 1)) {
    if (auto marker = marker_at(text, from)) return marker;
  }
  return std::nullopt;
}

// Whether a line between blocks was meant to begin or end one, as after a word processor has changed its dashes.
// Skipping it as a comment would lose a certificate without a word.
bool is_misspelt_marker(std::string_view line) {
  const std::size_t first = line.find_first_not_of(kSpace);
  if (first == std::string_view::npos || (line[first] != '-' && static_cast<unsigned char>(line[first]) < 0x80)) {
    return false;
  }
  std::string letters;
  for (const unsigned char each : line) {
    if (std::isalnum(each) != 0) letters += static_cast<char>(std::toupper(each));
  }
  return (letters.starts_with("BEGIN") || letters.starts_with("END")) &&
         std::ranges::any_of(std::array{"CERTIFICATE", "PRIVATEKEY", "CRL", "PKCS7"},
                             [&](const char* label) { return letters.ends_with(label); });
}

std::optional<std::string> decode_base64(std::string_view text) {
  std::string digits(text);
  std::erase_if(digits, [](char each) { return kSpace.find(each) != std::string_view::npos; });
  while (digits.size() % 4 != 0) digits += '=';
  std::string bytes(digits.size(), '\0');
  std::size_t size = 0;
  if (!EVP_DecodeBase64(writable_bytes_of(bytes), &size, bytes.size(), bytes_of(digits), digits.size())) return {};
  bytes.resize(size);
  return bytes;
}

// Takes the headers of a traditionally encrypted key off `body`, and returns the value of its DEK-Info.
std::string take_dek_info(std::string_view& body) {
  constexpr std::string_view kHeader = "DEK-Info:";
  const std::size_t header = body.find(kHeader);
  if (header == std::string_view::npos) return {};
  const std::size_t value = header + kHeader.size();
  const std::size_t end = body.find_first_of(kSpace, body.find_first_not_of(", ", body.find(',', value)));
  if (end == std::string_view::npos) return {};
  std::string info = boost::to_upper_copy(std::string(body.substr(value, end - value)));
  std::erase(info, ' ');
  body.remove_prefix(end);
  return info;
}

class PemReader {
 public:
  explicit PemReader(std::string_view text) : text_(text) {}

  std::vector<Block> blocks() {
    std::vector<Block> blocks;
    while (const auto begin = skip_comments()) {
      const std::string place = place_of(*begin);
      if (!begin->begins) throw DamagedBlock(place + " has no BEGIN line");
      const auto end = advance();
      if (!end || end->begins) throw DamagedBlock(place + " has no END line");
      if (end->label != begin->label) throw DamagedBlock(place + " ends as " + end->label);
      if (begin->label.starts_with("PGP ")) continue;
      blocks.push_back(decode(*begin, *end, place));
    }
    return blocks;
  }

 private:
  std::optional<Marker> skip_comments() {
    std::ptrdiff_t line = line_;
    const std::size_t from = position_;
    auto marker = advance();
    std::istringstream comments(std::string(text_.substr(from, (marker ? marker->start : text_.size()) - from)));
    for (std::string each; std::getline(comments, each); ++line) {
      if (is_misspelt_marker(each)) {
        throw DamagedBlock("line " + std::to_string(line) +
                           " is a misspelt BEGIN or END line: it needs capitals, plain spaces and five plain dashes");
      }
    }
    return marker;
  }

  std::optional<Marker> advance() {
    auto marker = next_marker(text_, position_);
    if (!marker) return std::nullopt;
    line_ += std::ranges::count(text_.substr(position_, marker->end - position_), '\n');
    position_ = marker->end;
    return marker;
  }

  std::string place_of(const Marker& marker) {
    return "block " + std::to_string(++count_) + " (" + marker.label + ", line " + std::to_string(line_) + ")";
  }

  [[nodiscard]] Block decode(const Marker& begin, const Marker& end, const std::string& place) const {
    std::string_view body = text_.substr(begin.end, end.start - begin.end);
    body.remove_prefix(std::min(body.size(), body.find_first_not_of('-')));
    std::string dek_info = take_dek_info(body);
    auto der = decode_base64(body);
    if (!der) throw DamagedBlock(place + " is damaged: it is not base64");
    return {begin.label, place, std::move(dek_info), std::move(*der)};
  }

  std::string_view text_;
  std::size_t position_ = 0;
  std::ptrdiff_t line_ = 1;
  std::size_t count_ = 0;
};

// Nothing unless the bytes are DER from start to end, but for a final newline.
std::vector<Block> der_blocks(std::string_view bytes) {
  std::vector<Block> blocks;
  CBS rest = reader_of(bytes);
  while (view_of(rest).find_first_not_of("\r\n") != std::string_view::npos) {
    CBS element;
    if (!CBS_get_asn1_element(&rest, &element, CBS_ASN1_SEQUENCE)) return {};
    blocks.push_back({"", "DER item " + std::to_string(blocks.size() + 1), "", std::string(view_of(element))});
  }
  return blocks;
}

}  // namespace

std::vector<Block> split_blocks(std::string_view bytes) {
  if (auto blocks = der_blocks(bytes); !blocks.empty()) return blocks;
  // The start of a long SEQUENCE, which no text has. Text inside a damaged certificate must not be read as PEM.
  if (bytes.starts_with("\x30\x82") || bytes.starts_with("\x30\x81")) {
    throw DamagedBlock("the DER is cut short, or followed by something else");
  }
  const std::string text = plain_text(bytes);
  if (auto blocks = PemReader(text).blocks(); !blocks.empty()) return blocks;
  return der_blocks(decode_base64(text).value_or(""));
}

}  // namespace ssl2::tls
