#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "schemas/tls.pb.h"
#include "service/tls/certificate_names.h"
#include "service/tls/flaw.h"
#include "service/tls/path.h"
#include "service/tls/revocation.h"
#include "service/tls/signature_rules.h"

namespace ssl2::tls {

// What a configuration demands of a path.
struct PathRules {
  // Throws Failure.
  explicit PathRules(const proto::TlsConfig& config);

  bool peer_is_client;
  std::size_t depth;
  SignatureRules signatures;
  RevocationAndPolicies revocation_and_policies;
};

// Finds the flaws in the paths of one peer, by RFC 5280 and the rules that OTP's ssl adds to it.
class PathCheck {
 public:
  // Unless it is `thorough`, it stops at the first certificate with a flaw. It works down from the anchor, so it then
  // uses no key and reads no names that a trusted authority has not vouched for. A client goes on past a flaw that
  // is only `unsupported`, to learn whether the server is also untrusted.
  PathCheck(const PathRules& rules, bool thorough, Budget& budget)
      : rules_(rules), thorough_(thorough), budget_(budget) {}

  // Adds the flaws to `result`. Throws Budget::Exhausted.
  void check(Path path, proto::Path& result);

 private:
  void check_signature(std::size_t index);
  void check_certificate(std::size_t index);
  void check_authority(std::size_t index);
  void check_purpose(std::size_t index);
  void check_names(std::size_t index);
  proto::Flaw& note(proto::Flaw::Kind kind, std::size_t index, std::size_t reach, const std::string& text);
  [[nodiscard]] bool is_over() const {
    return !thorough_ && (rules_.peer_is_client ? !result_->flaws().empty() : shows_distrust(*result_));
  }

  const PathRules& rules_;
  bool thorough_;
  Budget& budget_;
  std::map<const X509*, NameConstraints> constraints_;
  Path path_;
  proto::Path* result_ = nullptr;
};

}  // namespace ssl2::tls
