#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "service/ledger/ledger.h"
#include "service/tls/session.h"

namespace ssl2::worker {

// TrustStore and Compiled store the encoded TlsConfig that they were made from, for the worker's successor in an
// upgrade.
struct TrustStore {
  std::shared_ptr<const tls::Roots> roots;
  std::string encoded;
  ledger::Charge charge;
};

struct Compiled {
  std::shared_ptr<const tls::Context> context;
  std::string encoded;
  std::shared_ptr<const TrustStore> store;  // Null if it holds its own roots.
  ledger::Charge charge;
};

// A configuration that a client has defined. Only a listener's has parameters, and other configurations for some names.
struct Config {
  struct Host {
    // The charges last as long as this pointer, which a handshake may keep after the configuration is dropped.
    [[nodiscard]] std::shared_ptr<const tls::Context> context() const { return {compiled, compiled->context.get()}; }

    std::shared_ptr<const Compiled> compiled;
    proto::HandshakeParameters parameters;
  };

  // For the name that a peer asks for, in any case.
  [[nodiscard]] const Host& for_name(std::string name) const;

  Host base;
  std::unordered_map<std::string, Host> hosts;
  std::uint64_t revision = 0;  // Counts the changes to `hosts`.
};

// Throws Failure.
proto::TlsConfig parse_config(const std::string& encoded);

// As Session::handshake(). If `hosts` is not null, it answers the pause at the hello, and is then let go.
// `chosen` keeps the name by which it chose.
tls::Session::Step advance_handshake(tls::Session& session, std::shared_ptr<const Config>& hosts, std::string& chosen,
                                     proto::HandshakeProgress& progress);

}  // namespace ssl2::worker
