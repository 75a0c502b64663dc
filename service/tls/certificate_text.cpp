#include "service/tls/certificate_text.h"

#include <arpa/inet.h>

#include <array>

namespace ssl2::tls {
namespace {

// Empty if it is neither a DNS name nor an address.
std::string host_text(const GENERAL_NAME* name) {
  if (name->type != GEN_DNS && name->type != GEN_IPADD) return "";
  const ASN1_STRING* value = name->type == GEN_DNS ? name->d.dNSName : name->d.iPAddress;
  const std::string_view bytes = view_of(ASN1_STRING_get0_data(value), ASN1_STRING_length(value));
  if (name->type == GEN_DNS) return std::string(bytes);
  if (bytes.size() != sizeof(in_addr) && bytes.size() != sizeof(in6_addr)) return "";
  std::array<char, INET6_ADDRSTRLEN> text{};
  return ::inet_ntop(bytes.size() == sizeof(in_addr) ? AF_INET : AF_INET6, bytes.data(), text.data(), text.size());
}

}  // namespace

std::string distinguished_name_text(const X509_NAME* name) {
  return printed([&](BIO* into) { X509_NAME_print_ex(into, name, 0, XN_FLAG_RFC2253); });
}

std::vector<std::string> host_texts(const X509* certificate) {
  const bssl::UniquePtr<GENERAL_NAMES> names(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)));
  std::vector<std::string> hosts;
  for (const GENERAL_NAME* name : names.get()) {
    if (std::string host = host_text(name); !host.empty()) hosts.push_back(std::move(host));
  }
  return hosts;
}

}  // namespace ssl2::tls
