#include "service/tls/certificate_names.h"

#include <openssl/mem.h>

#include <algorithm>

namespace ssl2::tls {
namespace {

std::string_view text_of(const ASN1_STRING* string) {
  return view_of(ASN1_STRING_get0_data(string), ASN1_STRING_length(string));
}

bssl::UniquePtr<GENERAL_NAMES> alt_names_of(const X509* certificate) {
  return bssl::UniquePtr<GENERAL_NAMES>(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)));
}

std::vector<std::string> common_names_of(const X509* certificate) {
  std::vector<std::string> names;
  const X509_NAME* subject = X509_get_subject_name(certificate);
  for (int index = -1; (index = X509_NAME_get_index_by_NID(subject, NID_commonName, index)) >= 0;) {
    std::uint8_t* text = nullptr;
    const int size = ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
    const bssl::UniquePtr<std::uint8_t> owned(text);
    if (size >= 0) names.emplace_back(view_of(text, size));
  }
  return names;
}

bool is_same_name(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, {}, OPENSSL_tolower, OPENSSL_tolower);
}

// A wildcard stands for the whole first label, and needs two more behind it. X509_check_host would refuse a label with
// an underscore, which host names such as those of storage buckets have.
bool matches_host(std::string_view pattern, std::string_view host, bool allows_wildcards) {
  if (host.starts_with('.') || host.find('*') != std::string_view::npos) return false;
  if (!allows_wildcards || !pattern.starts_with("*.")) return is_same_name(pattern, host);
  const std::string_view domain = host.substr(std::min(host.find('.'), host.size()));
  return std::ranges::count(domain, '.') >= 2 && is_same_name(pattern.substr(1), domain);
}

bool names_host(const X509* certificate, const proto::HandshakeParameters& parameters) {
  const auto matches = [&](std::string_view pattern) {
    return matches_host(pattern, parameters.expected_name(), !parameters.refuse_wildcards());
  };
  const auto names = alt_names_of(certificate);
  if (!names) return parameters.allow_common_name() && std::ranges::any_of(common_names_of(certificate), matches);
  for (const GENERAL_NAME* name : names.get()) {
    if (name->type == GEN_DNS && matches(text_of(name->d.dNSName))) return true;
  }
  return false;
}

// Constraints do not apply to a common name, which is taken for the host's where there is no other.
bool could_be_host(const std::string& common_name) {
  const auto is_host_character = [](char each) {
    return OPENSSL_isalnum(each) || std::string_view(".-_*").find(each) != std::string_view::npos;
  };
  return common_name.find('.') != std::string::npos && std::ranges::all_of(common_name, is_host_character);
}

std::vector<std::string> take_networks(STACK_OF(GENERAL_SUBTREE) * subtrees) {
  std::vector<std::string> networks;
  const auto take = [](GENERAL_SUBTREE* subtree, void* taken) {
    if (subtree->base->type != GEN_IPADD || subtree->minimum != nullptr || subtree->maximum != nullptr) return 0;
    static_cast<std::vector<std::string>*>(taken)->emplace_back(text_of(subtree->base->d.iPAddress));
    GENERAL_SUBTREE_free(subtree);
    return 1;
  };
  sk_GENERAL_SUBTREE_delete_if(subtrees, take, &networks);
  return networks;
}

bool is_in_network(std::string_view address, std::string_view network) {
  if (network.size() != 2 * address.size()) return false;
  for (std::size_t index = 0; index < address.size(); ++index) {
    if (((address[index] ^ network[index]) & network[address.size() + index]) != 0) return false;
  }
  return true;
}

}  // namespace

std::optional<std::string> wrong_name_of(const X509* certificate, const proto::HandshakeParameters& parameters) {
  const std::string& ip = parameters.expected_ip();
  if (!ip.empty() && X509_check_ip(certificate, bytes_of(ip), ip.size(), 0) != 1) {
    return "no subjectAltName has the IP address";
  }
  if (parameters.expected_name().empty() || names_host(certificate, parameters)) return std::nullopt;
  return "no subjectAltName matches " + parameters.expected_name();
}

NameConstraints::NameConstraints(const X509* issuer)
    : others_(static_cast<NAME_CONSTRAINTS*>(X509_get_ext_d2i(issuer, NID_name_constraints, nullptr, nullptr))) {
  if (!others_) return;
  count_ = sk_GENERAL_SUBTREE_num(others_->permittedSubtrees) + sk_GENERAL_SUBTREE_num(others_->excludedSubtrees);
  permitted_networks_ = take_networks(others_->permittedSubtrees);
  excluded_networks_ = take_networks(others_->excludedSubtrees);
}

std::optional<const char*> NameConstraints::violation_by(const X509* certificate, bool is_peer, Budget& budget) const {
  if (!others_) return std::nullopt;
  const auto names = alt_names_of(certificate);
  const std::size_t count =
      X509_NAME_entry_count(X509_get_subject_name(certificate)) + sk_GENERAL_NAME_num(names.get());
  // Parsing a name costs about as much as comparing it a few times.
  constexpr std::size_t kParsing = 16;
  budget.spend_name_comparisons(count * (count_ + kParsing));
  if (const int error = NAME_CONSTRAINTS_check(certificate, others_.get()); error != X509_V_OK) {
    return X509_verify_cert_error_string(error);
  }
  for (const GENERAL_NAME* name : names.get()) {
    if (name->type == GEN_IPADD && !permits_address(text_of(name->d.iPAddress)))
      return "an IP address is not permitted";
  }
  if (is_peer && !names && std::ranges::any_of(common_names_of(certificate), could_be_host)) {
    return "it has a host's name only as its common name, under name constraints";
  }
  return std::nullopt;
}

bool NameConstraints::permits_address(std::string_view address) const {
  const auto holds_address = [&](const std::string& network) { return is_in_network(address, network); };
  return (permitted_networks_.empty() || std::ranges::any_of(permitted_networks_, holds_address)) &&
         std::ranges::none_of(excluded_networks_, holds_address);
}

}  // namespace ssl2::tls
