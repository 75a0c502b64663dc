// Parts of a certificate as text. It is as long as the certificate makes it, and may hold any byte.
#pragma once

#include <string>
#include <vector>

#include "service/tls/boringssl.h"

namespace ssl2::tls {

// What `print` writes to the BIO that it is given.
std::string printed(const auto& print) {
  const auto memory = own(BIO_new(BIO_s_mem()));
  print(memory.get());
  const std::uint8_t* bytes = nullptr;
  std::size_t size = 0;
  BIO_mem_contents(memory.get(), &bytes, &size);
  return std::string(view_of(bytes, size));
}

std::string distinguished_name_text(const X509_NAME* name);
// Its DNS names and addresses.
std::vector<std::string> host_texts(const X509* certificate);

}  // namespace ssl2::tls
