#include "bindings/cpp/blocking/tls_config.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "bindings/cpp/blocking/addresses.h"
#include "bindings/cpp/blocking/errors.h"
#include "ipc/link.h"

namespace ssl2::blocking {
namespace {

constexpr std::uint32_t kTls13 = 0x0304;
// Groups from here on are not curves that TLS 1.2 could use.
constexpr std::uint16_t kFirstTls13Group = 256;
// A configuration has four files, and travels in one frame.
constexpr std::size_t kMaxFileBytes = ipc::kMaxFrameBytes / 5;
constexpr std::array kSystemRoots{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                                  "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};

[[noreturn]] void refuse(const std::string& text) { throw Error(Error::Code::option, text); }

std::string read_file(const std::string& option, const std::string& path) {
  const ipc::Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string content;
  std::array<char, 16384> buffer{};
  while (content.size() <= kMaxFileBytes) {
    const ssize_t count = file ? ::read(file.get(), buffer.data(), buffer.size()) : -1;
    if (count == 0) return content;
    if (count > 0) content.append(buffer.data(), static_cast<std::size_t>(count));
    if (const int number = errno; count < 0 && number != EINTR) {
      refuse(system_failure(number, option + ": cannot read " + path).what());
    }
  }
  refuse(option + ": " + path + " is too large");
}

void load(proto::Source& source, const std::string& option, const std::string& path) {
  source.set_option(option);
  source.set_file(path);
  source.add_parts(read_file(option, path));
}

std::string system_roots() {
  for (const char* path : kSystemRoots) {
    if (::access(path, F_OK) == 0) return path;
  }
  refuse("roots_file is needed, since this system has no trust store");
}

void add_credential(proto::TlsConfig& config, const TlsOptions& options) {
  const bool has_key = !options.key_file.empty() || options.password;
  if (options.certificate_file.empty()) {
    if (has_key) refuse("key_file and password need certificate_file");
    if (!options.identity.empty()) config.add_credentials()->set_identity(options.identity);
    return;
  }
  if (!options.identity.empty()) refuse("identity and certificate_file exclude each other");
  proto::Credential& credential = *config.add_credentials();
  load(*credential.add_certificates(), "certificate_file", options.certificate_file);
  load(*credential.mutable_key(), "key_file", options.key_file.empty() ? options.certificate_file : options.key_file);
  if (options.password) credential.set_password(*options.password);
}

// With no roots, the peer is not verified.
proto::TlsConfig make_config(const TlsOptions& options, const std::string& roots_file) {
  proto::TlsConfig config;
  add_credential(config, options);
  config.set_verify_peer(!roots_file.empty());
  if (config.verify_peer()) load(*config.mutable_roots(), "roots_file", roots_file);
  if (!options.crl_file.empty()) {
    if (!config.verify_peer()) refuse("crl_file has no effect unless the peer is verified");
    load(*config.mutable_crls(), "crl_file", options.crl_file);
  }
  for (const std::uint16_t group : options.groups) {
    config.add_groups(group);
    if (group < kFirstTls13Group) config.add_curves(group);
  }
  if (!options.allow_tls12 || (config.curves().empty() && !options.groups.empty())) config.add_versions(kTls13);
  for (const std::string& protocol : options.alpn) config.add_alpn(protocol);
  return config;
}

}  // namespace

std::string client_config(const ConnectOptions& options) {
  const std::string& given = options.tls.roots_file;
  if (!options.verify && !given.empty()) refuse("roots_file has no effect unless verify is on");
  return make_config(options.tls, options.verify && given.empty() ? system_roots() : given).SerializeAsString();
}

std::string server_config(const ListenOptions& options) {
  proto::TlsConfig config = make_config(options.tls, options.tls.roots_file);
  if (config.credentials().empty()) refuse("a listener needs certificate_file or identity");
  config.set_server(true);
  return config.SerializeAsString();
}

proto::HandshakeParameters client_parameters(const std::string& host, const ConnectOptions& options) {
  std::string name = options.server_name.empty() ? host : options.server_name;
  if (name.size() > 1 && name.ends_with('.')) name.pop_back();
  proto::HandshakeParameters parameters;
  if (const std::optional<std::string> ip = parse_ip(name)) {
    if (options.verify) parameters.set_expected_ip(*ip);
  } else {
    parameters.set_server_name(name);
    if (options.verify) parameters.set_expected_name(name);
  }
  return parameters;
}

}  // namespace ssl2::blocking
