#pragma once

#include <functional>
#include <span>
#include <vector>

#include "service/tls/loader.h"
#include "service/tls/path.h"

namespace ssl2::tls {

// The certificates that the user trusts, by their subjects. The self-issued ones are roots, and the others only help
// to reach one. They must outlive this.
class TrustStore {
 public:
  explicit TrustStore(std::span<const Certificate> certificates);

  [[nodiscard]] std::span<X509* const> named(const X509_NAME* subject) const;
  // The store's own copy of a certificate, or null.
  [[nodiscard]] X509* find(const X509* certificate) const;

 private:
  std::vector<X509*> by_subject_;
};

// Walks, depth first, along every way from the peer's certificate to a root or a dead end.
//
// BoringSSL's two verifiers do not serve here. X509_verify_cert never goes back to try a second issuer. The public
// interface of its path builder takes no CRLs, and gives neither a refused path nor more than one error, which the
// user's funs need.
class PathSearch {
 public:
  struct Preferences {
    bool follows_peer;  // Tries the peer's own order first, as OTP's ssl does, and not the shortest way to a root.
    bool peer_can_be_root;
  };
  // Returns whether the search is over.
  using Visit = std::function<bool(Path path, bool anchored)>;

  PathSearch(const TrustStore& store, Path sent, Preferences preferences, Budget& budget);

  // Visits at least one path, unless it throws Budget::Exhausted.
  void run(const Visit& visit);

 private:
  struct Issuer {
    X509* certificate;
    bool is_sent;
    bool is_root;
  };

  bool extend(const Visit& visit);
  [[nodiscard]] std::vector<Issuer> issuers_of(X509* subject) const;
  [[nodiscard]] bool would_loop(const X509* issuer) const;

  const TrustStore& store_;
  Preferences preferences_;
  Budget& budget_;
  std::vector<Issuer> sent_;
  std::vector<X509*> path_;
};

}  // namespace ssl2::tls
