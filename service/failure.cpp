#include "service/failure.h"

#include <system_error>

namespace ssl2 {

proto::Error make_error(proto::Error::Kind kind, const std::string& text, const std::string& option) {
  proto::Error error;
  error.set_kind(kind);
  error.set_text(text);
  error.set_option(option);
  return error;
}

proto::Error posix_error(int number, const std::string& what) {
  return error_from(std::system_error(number, std::generic_category(), what));
}

proto::Error error_from(const std::exception& exception) {
  if (const auto* failure = dynamic_cast<const Failure*>(&exception)) return failure->error();
  proto::Error error = make_error(proto::Error::INTERNAL, exception.what());
  if (const auto* system = dynamic_cast<const std::system_error*>(&exception)) {
    error.set_kind(proto::Error::POSIX);
    error.set_posix(static_cast<std::uint32_t>(system->code().value()));
  }
  return error;
}

}  // namespace ssl2
