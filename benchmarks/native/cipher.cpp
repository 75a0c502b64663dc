// Prints, as an Erlang term, the CPU seconds that the cipher alone takes to seal and to open a GB of full records.
#include <openssl/aead.h>

#include <array>
#include <cstdio>
#include <ctime>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace {

constexpr std::size_t kRecordBytes = std::size_t{16} * 1024;
constexpr int kRecords = 20000;

template <typename Work>
double seconds_per_gb(const Work& work) {
  const std::clock_t start = std::clock();
  for (int count = 0; count < kRecords; ++count) {
    if (work() != 1) throw std::runtime_error("the cipher failed");
  }
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC * 1e9 / (double{kRecords} * kRecordBytes);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view suite = argc == 2 ? argv[1] : "";
  if (suite != "TLS_AES_128_GCM_SHA256" && suite != "TLS_CHACHA20_POLY1305_SHA256") {
    std::fputs("usage: ssl2-bench-cipher TLS_AES_128_GCM_SHA256 | TLS_CHACHA20_POLY1305_SHA256\n", stderr);
    return 2;
  }
  const EVP_AEAD* aead = suite == "TLS_AES_128_GCM_SHA256" ? EVP_aead_aes_128_gcm() : EVP_aead_chacha20_poly1305();
  const std::array<std::uint8_t, EVP_AEAD_MAX_KEY_LENGTH> key{};
  const std::array<std::uint8_t, 12> nonce{};
  const bssl::UniquePtr<EVP_AEAD_CTX> context(
      EVP_AEAD_CTX_new(aead, key.data(), EVP_AEAD_key_length(aead), EVP_AEAD_DEFAULT_TAG_LENGTH));
  if (!context) throw std::bad_alloc();
  std::vector<std::uint8_t> plain(kRecordBytes);
  std::vector<std::uint8_t> sealed(kRecordBytes + EVP_AEAD_max_overhead(aead));
  std::size_t size = 0;
  const double seal = seconds_per_gb([&] {
    return EVP_AEAD_CTX_seal(context.get(), sealed.data(), &size, sealed.size(), nonce.data(), nonce.size(),
                             plain.data(), plain.size(), nullptr, 0);
  });
  const double open = seconds_per_gb([&] {
    return EVP_AEAD_CTX_open(context.get(), plain.data(), &size, plain.size(), nonce.data(), nonce.size(),
                             sealed.data(), sealed.size(), nullptr, 0);
  });
  std::printf("#{seal => %.4f, open => %.4f}.\n", seal, open);
}
