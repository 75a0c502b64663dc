#include "service/tls/roots.h"

#include <set>

#include "service/tls/digest.h"
#include "service/tls/weak_cache.h"

namespace ssl2::tls {
namespace {

// The list's length field has 16 bits, and shares them with the request's other extensions.
constexpr std::size_t kMaxAuthorityBytes = 60'000;

std::string_view subject_of(const Certificate& certificate) {
  const std::uint8_t* der = nullptr;
  std::size_t size = 0;
  must(X509_NAME_get0_der(X509_get_subject_name(certificate.parsed.get()), &der, &size));
  return view_of(der, size);
}

}  // namespace

std::shared_ptr<const Roots> load_roots(const proto::Source& source) {
  static WeakCache<Roots> loaded;
  Digest digest;
  for (const std::string& part : source.parts()) digest.add(part);
  return loaded.find_or_make(digest.finish(), [&] { return std::make_shared<const Roots>(source); });
}

std::string fingerprint(const std::string& encoded, const Roots* roots) {
  return Digest().add(encoded).add(roots == nullptr ? "" : roots->digest()).finish();
}

Roots::Roots(const proto::Source& source) : certificates_(load_certificates(source)), store_(certificates_) {
  Digest digest;
  std::set<std::string_view> names;
  std::size_t bytes = 0;
  for (const Certificate& root : certificates_) {
    digest.add(view_of(root.der.get()));
    if (const auto [name, is_new] = names.insert(subject_of(root)); is_new) bytes += name->size() + 2;
  }
  digest_ = digest.finish();
  if (bytes > kMaxAuthorityBytes) return;
  for (const std::string_view name : names)
    names_.push_back(own(CRYPTO_BUFFER_new(bytes_of(name), name.size(), nullptr)));
}

bssl::UniquePtr<STACK_OF(CRYPTO_BUFFER)> Roots::authorities() const {
  auto list = own(sk_CRYPTO_BUFFER_new_null());
  for (const auto& name : names_) must(bssl::PushToStack(list.get(), bssl::UpRef(name)));
  return list;
}

}  // namespace ssl2::tls
