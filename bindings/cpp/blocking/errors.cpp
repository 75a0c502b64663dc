#include "bindings/cpp/blocking/errors.h"

#include <system_error>

namespace ssl2::blocking {
namespace {

Error::Code code_of(proto::Error::Kind kind) {
  switch (kind) {
    case proto::Error::CLOSED:
    case proto::Error::DRAINING:
      return Error::Code::closed;
    case proto::Error::POSIX:
      return Error::Code::system;
    case proto::Error::TLS_ALERT:
      return Error::Code::alert;
    case proto::Error::OPTION:
      return Error::Code::option;
    case proto::Error::QUOTA:
    case proto::Error::DENIED:
    case proto::Error::VERSION:
      return Error::Code::refused;
    case proto::Error::BAD_REQUEST:
      return Error::Code::misuse;
    case proto::Error::TIMEOUT:
      return Error::Code::timeout;
    default:
      return Error::Code::internal;
  }
}

}  // namespace

Error to_error(const proto::Error& error) {
  const std::uint32_t number = error.kind() == proto::Error::POSIX ? error.posix() : error.alert();
  return {code_of(error.kind()), error.text(), static_cast<int>(number)};
}

Error with_advice(const Error& error, const ConnectOptions& options) {
  std::string text = error.what();
  const bool lacks_root =
      text.find("(unknown_ca)") != std::string::npos || text.find("(selfsigned_peer)") != std::string::npos;
  if (lacks_root && options.tls.roots_file.empty()) {
    text +=
        ". Only the system's roots are trusted. To trust a private authority or a self-signed server, give its "
        "certificate in roots_file";
  }
  return {error.code(), text, error.number()};
}

Error system_failure(int number, const std::string& what) {
  return {Error::Code::system, what + ": " + std::generic_category().message(number), number};
}

}  // namespace ssl2::blocking
