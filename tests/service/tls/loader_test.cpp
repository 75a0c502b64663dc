#include "service/tls/loader.h"

#include <gtest/gtest.h>
#include <openssl/pem.h>
#include <openssl/pkcs7.h>
#include <openssl/pkcs8.h>

#include <algorithm>
#include <map>
#include <random>
#include <tuple>

#include "tests/service/tls/certificates.h"

namespace ssl2::tls::test {
namespace {

using Ders = std::vector<std::string>;

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string utf16(const std::string& text, bool little_endian) {
  std::string wide = little_endian ? "\xff\xfe" : "\xfe\xff";
  for (const char each : text) wide += little_endian ? std::string{each, '\0'} : std::string{'\0', each};
  return wide;
}

Ders certificates_in(const std::string& bytes) {
  Ders ders;
  for (const Certificate& each : load_certificates(source_of(bytes))) ders.emplace_back(view_of(each.der.get()));
  return ders;
}

std::string refusal_of(const std::string& bytes) {
  return failure_of([&] { certificates_in(bytes); });
}

class Loader : public testing::Test {
 protected:
  [[nodiscard]] bool yields_key(const std::string& bytes, const Password& password = {}) const {
    const auto keys = load_keys(source_of(bytes), password);
    return keys.size() == 1 && EVP_PKEY_cmp(keys[0].get(), leaf.key.get()) == 1;
  }

  [[nodiscard]] std::string key_refusal(const std::string& bytes, const Password& password) const {
    return failure_of([&] { std::ignore = yields_key(bytes, password); });
  }

  [[nodiscard]] std::string pkcs8_key(int iterations) const {
    const auto info = own(EVP_PKEY2PKCS8(leaf.key.get()));
    const auto sealed = own(PKCS8_encrypt(-1, EVP_aes_256_cbc(), "sesame", 6, nullptr, 0, iterations, info.get()));
    return written([&](BIO* out) { return PEM_write_bio_PKCS8(out, sealed.get()); });
  }

  [[nodiscard]] std::string traditional_key() const {
    std::string password = "sesame";
    return written([&](BIO* out) {
      return PEM_write_bio_ECPrivateKey(out, EVP_PKEY_get0_EC_KEY(leaf.key.get()), EVP_aes_128_cbc(),
                                        writable_bytes_of(password), 6, nullptr, nullptr);
    });
  }

  Issued root = make_authority("Root");
  Issued leaf = make_leaf("a.test", root);
  std::string clean = leaf.pem() + root.pem();
  Ders both = {leaf.der(), root.der()};
};

TEST_F(Loader, ReadsEveryLayoutAsTheCleanFile) {
  const std::string all = leaf.pem() + traditional_key() + root.pem();
  const std::string bom = "\xef\xbb\xbf";
  const std::map<std::string, std::string> layouts = {
      {"clean", all},
      {"CRLF", replaced(all, "\n", "\r\n")},
      {"CR", replaced(all, "\n", "\r")},
      {"a BOM before each block", replaced(all, "-----BEGIN", bom + "-----BEGIN")},
      {"UTF-16LE", utf16(replaced(all, "\n", "\r\n"), true)},
      {"UTF-16BE", utf16(all, false)},
      {"indented", "\t" + replaced(all, "\n", "\n    ")},
      {"trailing spaces", replaced(all, "\n", "  \n")},
      {"joined without a newline", replaced(all, "-----\n-----", "----------")},
      {"one line", replaced(all, "\n", " ")},
      {"escaped newlines", "\"" + replaced(all, "\n", "\\n") + "\""},
      {"text between", replaced(all, "-----BEGIN", "subject=CN = caf\xc3\xa9\n--- end of note ---\n-----BEGIN")},
      {"extra blocks", "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n" + all},
      {"trusted", replaced(all, " CERTIFICATE", " TRUSTED CERTIFICATE")},
      {"old label", replaced(all, " CERTIFICATE", " X509 CERTIFICATE")},
      {"misspelt label", replaced(all, "CERTIFICATE", "CERTIFICAT")},
  };
  for (const auto& [name, bytes] : layouts) {
    SCOPED_TRACE(name);
    EXPECT_EQ(certificates_in(bytes), both);
    EXPECT_TRUE(yields_key(bytes, "sesame"));
  }
}

TEST_F(Loader, ReadsDerBase64AndPkcs7) {
  EXPECT_EQ(certificates_in(leaf.der() + root.der() + "\n"), both);
  const std::string bare =
      replaced(replaced(leaf.pem(), "-----BEGIN CERTIFICATE-----", ""), "-----END CERTIFICATE-----", "");
  EXPECT_EQ(certificates_in(bare), Ders{leaf.der()});
  EXPECT_TRUE(yields_key(written([&](BIO* out) { return i2d_PrivateKey_bio(out, leaf.key.get()); })));

  const auto stack = own(sk_X509_new_null());
  must(bssl::PushToStack(stack.get(), bssl::UpRef(root.certificate)));
  bssl::ScopedCBB bundle;
  must(CBB_init(bundle.get(), 0) && PKCS7_bundle_certificates(bundle.get(), stack.get()) && CBB_flush(bundle.get()));
  EXPECT_EQ(certificates_in(std::string(view_of(CBB_data(bundle.get()), CBB_len(bundle.get())))), Ders{root.der()});
}

TEST_F(Loader, NamesTheFileAndTheDamagedBlock) {
  const std::string second =
      "a.pem: block 2 (CERTIFICATE, line " + std::to_string(std::ranges::count(leaf.pem(), '\n') + 1);
  const std::string pem = root.pem();
  const std::size_t line = pem.find('\n') + 1;
  EXPECT_EQ(refusal_of(leaf.pem() + pem.substr(0, 200)), second + ") has no END line");
  EXPECT_EQ(refusal_of(leaf.pem() + pem.substr(0, 200) + pem), second + ") has no END line");
  EXPECT_EQ(refusal_of(leaf.pem() + std::string(pem).replace(line, 1, "*")), second + ") is damaged: it is not base64");
  EXPECT_EQ(refusal_of(leaf.pem() + std::string(pem).erase(line + 65, 65)),
            second + ") is damaged: it is not a certificate");
  EXPECT_TRUE(refusal_of(leaf.pem() + pem.substr(line)).ends_with(") has no BEGIN line"));
  EXPECT_EQ(refusal_of(leaf.der().substr(0, 100)), "a.pem: the DER is cut short, or followed by something else");
}

TEST_F(Loader, RepairsNothingThatAWordProcessorChanged) {
  const std::string line = "line " + std::to_string(std::ranges::count(leaf.pem(), '\n') + 1);
  const std::string pem = root.pem();
  for (const std::string& changed :
       {replaced(pem, "-----", "\xe2\x80\x94\xe2\x80\x93"), replaced(pem, "-----", "---"),
        replaced(pem, " ", "\xc2\xa0"), replaced(pem, " ", "\xe2\x80\x8b "), replaced(pem, "-----", " ----- "),
        replaced(replaced(pem, "BEGIN", "begin"), "END", "end"),
        replaced(replaced(pem, "-----", "\xe2\x80\x94"), "\n", " ")}) {
    EXPECT_TRUE(refusal_of(leaf.pem() + changed).starts_with("a.pem: " + line + " is a misspelt BEGIN")) << changed;
  }
  EXPECT_EQ(refusal_of(leaf.pem() + replaced(pem, "\n", "\n\xc2\xa0")),
            "a.pem: block 2 (CERTIFICATE, " + line + ") is damaged: it is not base64");
  EXPECT_TRUE(refusal_of(utf16(utf16(clean, true).substr(2), true)).starts_with("a.pem: line 1 has zero bytes"));
  EXPECT_EQ(certificates_in("# end-entity certificate\n" + clean), both);
}

TEST_F(Loader, SaysWhatAFileHoldsInstead) {
  EXPECT_EQ(refusal_of(""), "a.pem: there is no certificate in it: it is empty");
  EXPECT_EQ(refusal_of("<html>404</html>"), "a.pem: there is no certificate in it: it is neither PEM nor DER");
  EXPECT_EQ(refusal_of(leaf.key_pem()),
            "a.pem: there is no certificate in it, which starts with block 1 (PRIVATE KEY, line 1)");
}

TEST_F(Loader, NeedsTheRightPassword) {
  for (const std::string& key : {pkcs8_key(100), traditional_key()}) {
    EXPECT_TRUE(yields_key(key, "sesame"));
    EXPECT_TRUE(key_refusal(key, {}).ends_with("is encrypted, and no password was given"));
    EXPECT_NE(key_refusal(key, "barley").find("the password is wrong"), std::string::npos);
  }
}

TEST_F(Loader, RefusesAKeyThatWouldStallTheWorker) {
  EXPECT_TRUE(key_refusal(pkcs8_key(1'000'001), "sesame").ends_with("more than 1000000 iterations"));
}

// One changed, dropped or added byte may cost the file its use, but never one of its certificates.
TEST_F(Loader, NeverLosesACertificateSilently) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int round = 0; round < 5000; ++round) {
    std::string bytes = clean;
    bytes.replace(random() % bytes.size(), random() % 2, random() % 2, static_cast<char>(random()));
    if (refusal_of(bytes) != "no failure") continue;
    ASSERT_EQ(certificates_in(bytes).size(), 2) << bytes;
  }
}

}  // namespace
}  // namespace ssl2::tls::test
