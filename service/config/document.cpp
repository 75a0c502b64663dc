#include "service/config/document.h"

#include <algorithm>
#include <stdexcept>

#include "service/config/toml.h"

namespace ssl2::config {
namespace {

[[noreturn]] void throw_at(const toml::source_region& place, std::string_view problem) {
  const std::string file = place.path ? *place.path : "configuration";
  throw std::runtime_error(file + ":" + std::to_string(place.begin.line) + ": " + std::string(problem));
}

}  // namespace

struct Value::Node {
  std::shared_ptr<const toml::table> document;
  const toml::node& toml;
};

Value::Value(Node node, std::string key) : node_(std::make_shared<Node>(std::move(node))), key_(std::move(key)) {}

Value Value::parse(std::string_view text, const std::string& source) {
  try {
    const auto document = std::make_shared<const toml::table>(toml::parse(text, source));
    return {{document, *document}, ""};
  } catch (const toml::parse_error& error) {
    throw_at(error.source(), error.description());
  }
}

bool Value::is_integer() const { return node_->toml.is_integer(); }

std::uint64_t Value::integer(std::uint64_t min, std::uint64_t max) const {
  const std::int64_t number = node_->toml.value_exact<std::int64_t>().value_or(-1);
  if (std::cmp_less(number, min) || std::cmp_greater(number, max)) {
    const std::string limit = std::in_range<std::int64_t>(max) ? " to " + std::to_string(max) : " up";
    refuse("must be a whole number from " + std::to_string(min) + limit + ", without quotes");
  }
  return static_cast<std::uint64_t>(number);
}

std::string Value::text() const {
  std::string text = node_->toml.value_exact<std::string>().value_or("");
  if (text.empty()) refuse("must be text in quotes, and not empty");
  if (text.find('\0') != std::string::npos) refuse("must not hold a NUL character");
  return text;
}

std::vector<Value> Value::elements() const {
  const toml::array* array = node_->toml.as_array();
  if (array == nullptr) refuse(node_->toml.is_table() ? "must be written [[" + key_ + "]]" : "must be a list in [ ]");
  std::vector<Value> values;
  for (const toml::node& element : *array) values.push_back({{node_->document, element}, key_});
  return values;
}

std::vector<Value> Value::members() const {
  const toml::table* table = node_->toml.as_table();
  if (table == nullptr) refuse("must be a table");
  std::vector<Value> values;
  for (const auto& [key, member] : *table) values.push_back({{node_->document, member}, std::string(key.str())});
  return values;
}

std::optional<Value> Value::find(std::string_view key) const {
  for (const Value& member : members()) {
    if (member.key_ == key) return member;
  }
  return std::nullopt;
}

void Value::allow_only(std::initializer_list<std::string_view> keys) const {
  for (const Value& member : members()) {
    if (std::ranges::count(keys, member.key_) > 0) continue;
    std::string known;
    for (const std::string_view key : keys) known.append(known.empty() ? "" : ", ").append(key);
    member.refuse("is not a setting" + (key_.empty() ? "" : " of '" + key_ + "'") + "; those are: " + known);
  }
}

void Value::refuse(const std::string& problem) const { throw_at(node_->toml.source(), "'" + key_ + "' " + problem); }

}  // namespace ssl2::config
