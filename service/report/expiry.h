// Where a certificate stands in its life, and the words for that. ssl2_certificate.erl has the same rules for a VM.
// Times are POSIX seconds.
#pragma once

#include <cstdint>
#include <string>

#include "schemas/admin.pb.h"

namespace ssl2::report {

// It is expiring in the last tenth of its life.
enum class Validity : std::uint8_t { kNotYetValid, kValid, kExpiring, kExpired };

Validity validity_of(const proto::OwnCertificate& certificate, std::int64_t now);
const char* name_of(Validity validity);

// Whether peers would refuse `fresh` now, and not `old`.
bool is_step_back(const proto::OwnCertificate& old, const proto::OwnCertificate& fresh, std::int64_t now);

std::string format_time(std::int64_t time);  // "2031-05-04T12:00:00Z"
// Such as "the certificate for example.com in cert.pem, which is valid until 2031-05-04T12:00:00Z".
std::string describe(const proto::OwnCertificate& certificate, std::int64_t now);
std::string list_names(const proto::OwnCertificate& certificate);

// Says when to warn of one certificate: whenever it gets worse, and then daily.
class ExpiryReminder {
 public:
  bool is_due(const proto::OwnCertificate& certificate, std::int64_t now);

 private:
  Validity warned_of_ = Validity::kValid;
  std::int64_t warned_at_ = 0;
};

}  // namespace ssl2::report
