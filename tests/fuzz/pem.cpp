// Any file either loads, or is refused with an error that names the option and the file, and no error is left queued.

#include "service/tls/context.h"
#include "service/tls/loader.h"
#include "tests/fuzz/fuzz.h"

namespace ssl2::fuzz {
namespace {

constexpr const char* kPassword = "secret";

template <typename Load>
void check(const Load& load) {
  try {
    require(!load().empty(), "a file that loads holds something");
  } catch (const Failure& failure) {
    require(failure.error().kind() == proto::Error::OPTION && failure.error().option() == "option" &&
                failure.error().text().starts_with("file: "),
            "a refusal names the option and the file");
  }
  require(ERR_peek_error() == 0, "no error is left for the next connection to find");
}

// Builds chains, matches keys and checks their strength.
void compile(const proto::Source& source) {
  static tls::Keyring keyring;
  proto::TlsConfig config;
  config.set_server(true);
  config.set_verify_peer(true);
  *config.mutable_roots() = source;
  proto::Credential& credential = *config.add_credentials();
  *credential.add_certificates() = source;
  *credential.mutable_key() = source;
  credential.set_password(kPassword);
  try {
    tls::compile(config, 0, keyring);
  } catch (const Failure& failure) {
    require(failure.error().kind() == proto::Error::OPTION, "a refusal is about an option");
  }
  require(ERR_peek_error() == 0, "compiling leaves no error for the next connection to find");
}

}  // namespace
}  // namespace ssl2::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ssl2;
  proto::Source source;
  source.set_option("option");
  source.set_file("file");
  source.add_parts(data, size);
  fuzz::check([&] { return tls::load_certificates(source); });
  fuzz::check([&] { return tls::load_crls(source); });
  fuzz::check([&] { return tls::load_keys(source, fuzz::kPassword); });
  fuzz::compile(source);
  return 0;
}
