#pragma once

#include <stdexcept>
#include <string>

#include "schemas/error.pb.h"

namespace ssl2 {

proto::Error make_error(proto::Error::Kind kind, const std::string& text, const std::string& option = {});
proto::Error posix_error(int number, const std::string& what);

// Thrown while serving a request, to answer it with this error.
class Failure : public std::runtime_error {
 public:
  explicit Failure(proto::Error error) : std::runtime_error(error.text()), error_(std::move(error)) {}
  Failure(proto::Error::Kind kind, const std::string& text, const std::string& option = {})
      : Failure(make_error(kind, text, option)) {}

  [[nodiscard]] const proto::Error& error() const { return error_; }

 private:
  proto::Error error_;
};

// A Failure's own error, POSIX for a std::system_error, and INTERNAL for anything else.
proto::Error error_from(const std::exception& exception);

}  // namespace ssl2
