#include "service/report/names.h"

#include <map>

namespace ssl2::report {

std::string version_name(std::uint32_t number) {
  constexpr std::uint32_t kTls10 = 0x0301;
  return number < kTls10 ? "" : "TLSv1." + std::to_string(number - kTls10);
}

std::string group_name(std::uint32_t number) {
  static const std::map<std::uint32_t, std::string> names{
      {0, "none"},    {23, "secp256r1"},  {24, "secp384r1"},       {25, "secp521r1"},
      {29, "x25519"}, {514, "mlkem1024"}, {4588, "x25519mlkem768"}};
  const auto found = names.find(number);
  return found == names.end() ? std::to_string(number) : found->second;
}

}  // namespace ssl2::report
