// BoringSSL, and views between its bytes and ours. Only service/tls includes this.
#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <cstdint>
#include <new>
#include <string>
#include <string_view>

#ifndef OPENSSL_IS_BORINGSSL
#error "These are OpenSSL's headers, not BoringSSL's."
#endif

namespace ssl2::tls {

inline const std::uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const std::uint8_t*>(text.data());
}

inline std::uint8_t* writable_bytes_of(std::string& text) { return reinterpret_cast<std::uint8_t*>(text.data()); }

inline std::string_view view_of(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

inline std::string_view view_of(const CBS& reader) { return view_of(CBS_data(&reader), CBS_len(&reader)); }

inline std::string_view view_of(const CRYPTO_BUFFER* buffer) {
  return view_of(CRYPTO_BUFFER_data(buffer), CRYPTO_BUFFER_len(buffer));
}

inline CBS reader_of(std::string_view bytes) {
  CBS reader;
  CBS_init(&reader, bytes_of(bytes), bytes.size());
  return reader;
}

// For calls that fail only when memory runs out.
inline void must(int result) {
  if (result <= 0) throw std::bad_alloc();
}

template <typename T>
bssl::UniquePtr<T> own(T* allocated) {
  must(allocated != nullptr);
  return bssl::UniquePtr<T>(allocated);
}

}  // namespace ssl2::tls
