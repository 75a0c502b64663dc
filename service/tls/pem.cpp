// BoringSSL's own PEM reader skips, without a word, a block behind a byte order mark or an indented BEGIN line.
#include "service/tls/pem.h"

#include <openssl/base64.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <utility>

#include "service/tls/boringssl.h"

namespace ssl2::tls {
namespace {

constexpr std::size_t kMaxLabelBytes = 64;
constexpr std::string_view kSpace = " \t\n\v\f\x1a";

// What editors, word processors and JSON leave in a text, and what it stands for.
constexpr auto kSpellings = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"\r\n", "\n"},
    {"\r", "\n"},
    {"\\r", " "},
    {"\\n", "\n"},
    {"\xef\xbb\xbf", ""},
    {"\xff\xfe", ""},
    {"\xfe\xff", ""},
    {"\xe2\x80\x8b", ""},
    {"\xe2\x80\x93", "-"},
    {"\xe2\x80\x94", "-"},
    {"\xc2\xa0", " "},
    {"\xa0", " "},
});

constexpr auto kStartsSpelling = [] {
  std::array<bool, 256> starts{};
  for (const auto& each : kSpellings) starts.at(static_cast<unsigned char>(each.first.front())) = true;
  return starts;
}();

struct Marker {
  bool begins;
  std::string label;
  std::size_t start;
  std::size_t end;
};

// PEM is ASCII, so dropping the zero bytes reads UTF-16 and UTF-32 of either byte order.
std::string plain_text(std::string_view bytes) {
  std::string narrow(bytes);
  std::erase(narrow, '\0');
  std::string text;
  for (std::string_view rest = narrow; !rest.empty();) {
    const auto* odd = std::ranges::find_if(rest, [](unsigned char each) { return kStartsSpelling.at(each); });
    text.append(rest.begin(), odd);
    rest = {odd, rest.end()};
    if (rest.empty()) break;
    const auto* spelling = std::ranges::find_if(kSpellings, [&](auto& each) { return rest.starts_with(each.first); });
    const bool found = spelling != kSpellings.end();
    text += found ? spelling->second : rest.substr(0, 1);
    rest.remove_prefix(found ? spelling->first.size() : 1);
  }
  return text;
}

// In upper case, with single spaces between the words.
std::string words_of(std::string_view text) {
  std::string words;
  for (const char each : text) {
    if (kSpace.find(each) == std::string_view::npos) {
      words += static_cast<char>(std::toupper(static_cast<unsigned char>(each)));
    } else if (!words.empty() && words.back() != ' ') {
      words += ' ';
    }
  }
  if (words.ends_with(' ')) words.pop_back();
  return words;
}

bool names_material(std::string_view label) {
  return label.ends_with("CERTIFICATE") || label.ends_with("PRIVATE KEY") || label.ends_with("CRL") || label == "PKCS7";
}

// A ruler in a comment, such as "--- end of the chain ---", is no marker.
std::optional<Marker> marker_at(std::string_view text, std::size_t start, std::size_t dashes_end) {
  const std::string_view line = text.substr(dashes_end, kMaxLabelBytes);
  const std::string_view inside = line.substr(0, line.find('-'));
  if (inside.size() == line.size()) return std::nullopt;
  const std::string words = words_of(inside);
  const bool begins = words.starts_with("BEGIN ");
  if (!begins && !words.starts_with("END ")) return std::nullopt;
  std::string label = words.substr(words.find(' ') + 1);
  const bool printable = std::ranges::all_of(label, [](unsigned char each) { return std::isprint(each) != 0; });
  const bool exact = words == inside && dashes_end - start >= 5;
  if (!printable || !(exact || names_material(label))) return std::nullopt;
  return Marker{begins, std::move(label), start, dashes_end + inside.size()};
}

// A marker ends before its closing dashes, which open the next one where files were joined without a newline.
std::optional<Marker> next_marker(std::string_view text, std::size_t from) {
  for (std::size_t start = text.find('-', from); start != std::string_view::npos; start = text.find('-', from)) {
    from = text.find_first_not_of('-', start);
    if (from == std::string_view::npos) break;
    if (auto marker = marker_at(text, start, from)) return marker;
  }
  return std::nullopt;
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
  std::string info = words_of(body.substr(value, end - value));
  std::erase(info, ' ');
  body.remove_prefix(end);
  return info;
}

class PemReader {
 public:
  explicit PemReader(std::string_view text) : text_(text) {}

  std::vector<Block> blocks() {
    std::vector<Block> blocks;
    while (const auto begin = advance()) {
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
