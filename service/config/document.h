// Checked access to a TOML document. Every failure throws std::runtime_error with the file, the line and the key.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ssl2::config {

class Value {
 public:
  static Value parse(std::string_view text, const std::string& source);

  [[nodiscard]] const std::string& key() const { return key_; }
  [[nodiscard]] bool is_integer() const;

  [[nodiscard]] std::uint64_t integer(std::uint64_t min, std::uint64_t max) const;
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::vector<Value> elements() const;

  // These are for tables.
  [[nodiscard]] std::vector<Value> members() const;
  [[nodiscard]] std::optional<Value> find(std::string_view key) const;
  void allow_only(std::initializer_list<std::string_view> keys) const;

  // `problem` continues a sentence that starts with the key.
  [[noreturn]] void refuse(const std::string& problem) const;

 private:
  struct Node;
  Value(Node node, std::string key);

  std::shared_ptr<const Node> node_;
  std::string key_;
};

}  // namespace ssl2::config
