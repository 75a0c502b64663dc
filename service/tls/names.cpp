#include "service/tls/names.h"

#include <cctype>

#include "service/tls/boringssl.h"

namespace ssl2::tls {

std::string cipher_name(std::uint32_t number) {
  const SSL_CIPHER* cipher = SSL_get_cipher_by_value(static_cast<std::uint16_t>(number));
  return cipher == nullptr ? "" : SSL_CIPHER_standard_name(cipher);
}

std::string alert_name(std::uint32_t number) {
  std::string name = SSL_alert_desc_string_long(static_cast<int>(number));
  for (char& c : name) c = c == ' ' ? '_' : static_cast<char>(std::tolower(c));
  return name;
}

}  // namespace ssl2::tls
