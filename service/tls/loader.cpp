#include "service/tls/loader.h"

#include <openssl/pkcs7.h>

#include "service/tls/pem.h"

namespace ssl2::tls {
namespace {

// Reading keys stalls the worker, and with it other users, so the work for one configuration is bounded.
constexpr std::uint64_t kMaxIterationsInAll = 4'000'000;
constexpr std::size_t kMaxKeys = 16;

bool add_certificate(bssl::UniquePtr<CRYPTO_BUFFER> der, std::vector<Certificate>& into) {
  bssl::UniquePtr<X509> parsed(X509_parse_from_buffer(der.get()));
  if (!parsed) return false;
  into.push_back({std::move(der), std::move(parsed)});
  return true;
}

bool add_pkcs7(std::string_view der, std::vector<Certificate>& into) {
  const auto buffers = own(sk_CRYPTO_BUFFER_new_null());
  CBS reader = reader_of(der);
  if (!PKCS7_get_raw_certificates(buffers.get(), &reader, nullptr)) return false;
  for (CRYPTO_BUFFER* buffer : buffers.get()) {
    if (!add_certificate(bssl::UpRef(buffer), into)) return false;
  }
  return true;
}

// OpenSSL's trust settings follow the certificate. Ignoring a list of rejected uses would trust too much.
std::string_view without_trust_settings(const Block& block) {
  CBS reader = reader_of(block.der);
  CBS certificate;
  CBS settings;
  if (!CBS_get_asn1_element(&reader, &certificate, CBS_ASN1_SEQUENCE)) return block.der;
  if (CBS_get_asn1(&reader, &settings, CBS_ASN1_SEQUENCE)) {
    if (CBS_peek_asn1_tag(&settings, CBS_ASN1_SEQUENCE)) CBS_get_asn1(&settings, nullptr, CBS_ASN1_SEQUENCE);
    if (CBS_peek_asn1_tag(&settings, CBS_ASN1_CONTEXT_SPECIFIC | CBS_ASN1_CONSTRUCTED)) {
      throw DamagedBlock(block.place + " is marked as rejected for some uses, which cannot be honoured");
    }
  }
  return view_of(certificate);
}

Crl parse_crl(std::string_view der) {
  const std::uint8_t* bytes = bytes_of(der);
  return Crl(d2i_X509_CRL(nullptr, &bytes, static_cast<long>(der.size())));
}

// Without a label, only the shape says that something was meant as a certificate or a CRL.
bool is_signed_object(std::string_view der) {
  CBS reader = reader_of(der);
  CBS fields;
  return CBS_get_asn1(&reader, &fields, CBS_ASN1_SEQUENCE) && CBS_get_asn1(&fields, nullptr, CBS_ASN1_SEQUENCE) &&
         CBS_get_asn1(&fields, nullptr, CBS_ASN1_SEQUENCE);
}

void read_certificates(const Block& block, std::vector<Certificate>& into) {
  const std::string_view der = block.label == "TRUSTED CERTIFICATE" ? without_trust_settings(block) : block.der;
  if (add_certificate(own(CRYPTO_BUFFER_new(bytes_of(der), der.size(), nullptr)), into)) return;
  if (add_pkcs7(der, into)) return;
  const bool claimed = block.label.ends_with("CERTIFICATE") || block.label == "PKCS7" ||
                       (block.label.empty() && is_signed_object(der) && !parse_crl(der));
  if (claimed) throw DamagedBlock(block.place + " is damaged: it is not a certificate");
}

void read_crl(const Block& block, std::vector<Crl>& into) {
  if (Crl crl = parse_crl(block.der)) {
    if (X509_CRL_get_ext_by_NID(crl.get(), NID_delta_crl, -1) >= 0) {
      throw DamagedBlock(block.place + " is a delta CRL, and only complete ones are supported");
    }
    into.push_back(std::move(crl));
  } else if (block.label.ends_with("CRL") || block.label.empty()) {
    throw DamagedBlock(block.place + " is damaged: it is not a CRL");
  }
}

std::string describe_absence(const std::string& wanted, std::string_view part, const std::vector<Block>& blocks) {
  const std::string absence = "there is no " + wanted + " in it";
  if (part.empty()) return absence + ": it is empty";
  if (blocks.empty()) return absence + ": it is neither PEM nor DER";
  const bool is_pkcs12 = blocks.front().der.find("\x02\x01\x03\x30") == 4;
  if (is_pkcs12) return absence + ": it is PKCS #12, which `openssl pkcs12` converts to PEM";
  return absence + ", which starts with " + blocks.front().place;
}

// Calls `visit` with each part and its blocks.
template <typename Visit>
void for_each_part(const proto::Source& source, const Visit& visit) {
  for (int index = 0; index < source.parts_size(); ++index) {
    try {
      visit(source.parts(index), split_blocks(source.parts(index)));
    } catch (const DamagedBlock& damage) {
      ERR_clear_error();
      const std::string element = source.parts_size() > 1 ? "element " + std::to_string(index + 1) + ": " : "";
      throw source_failure(source, element + damage.what());
    }
  }
  ERR_clear_error();
}

template <typename Item, typename Read>
std::vector<Item> load(const proto::Source& source, const std::string& wanted, const Read& read) {
  std::vector<Item> items;
  for_each_part(source, [&](std::string_view part, const std::vector<Block>& blocks) {
    const std::size_t before = items.size();
    for (const Block& block : blocks) read(block, items);
    if (items.size() == before) throw DamagedBlock(describe_absence(wanted, part, blocks));
  });
  return items;
}

}  // namespace

std::vector<Certificate> load_certificates(const proto::Source& source) {
  return load<Certificate>(source, "certificate", read_certificates);
}

std::vector<Crl> load_crls(const proto::Source& source) { return load<Crl>(source, "CRL", read_crl); }

void add_iterations(const proto::Source& keys, std::uint64_t& total) {
  for_each_part(keys, [&](std::string_view, const std::vector<Block>& blocks) {
    for (const Block& block : blocks) total += password_iterations(block);
    if (total <= kMaxIterationsInAll) return;
    throw DamagedBlock("the encrypted keys need more than " + std::to_string(kMaxIterationsInAll) +
                       " iterations in all");
  });
}

std::vector<Key> load_keys(const proto::Source& source, const Password& password) {
  std::uint64_t iterations = 0;
  add_iterations(source, iterations);
  return load<Key>(source, "private key", [&](const Block& block, std::vector<Key>& into) {
    if (Key key = read_private_key(block, password)) into.push_back(std::move(key));
    if (into.size() > kMaxKeys) throw DamagedBlock("there are more than " + std::to_string(kMaxKeys) + " keys in it");
  });
}

Failure source_failure(const proto::Source& source, const std::string& cause) {
  return {proto::Error::OPTION, source.file().empty() ? cause : source.file() + ": " + cause, source.option()};
}

}  // namespace ssl2::tls
