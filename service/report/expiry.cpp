#include "service/report/expiry.h"

#include <array>
#include <ctime>

namespace ssl2::report {
namespace {

constexpr std::int64_t kDay = 86'400;

bool is_usable(const proto::OwnCertificate& certificate, std::int64_t now) {
  return certificate.not_before() <= now && now <= certificate.not_after();
}

}  // namespace

Validity validity_of(const proto::OwnCertificate& certificate, std::int64_t now) {
  if (now > certificate.not_after()) return Validity::kExpired;
  if (now < certificate.not_before()) return Validity::kNotYetValid;
  const std::int64_t life = certificate.not_after() - certificate.not_before();
  return now >= certificate.not_after() - life / 10 ? Validity::kExpiring : Validity::kValid;
}

const char* name_of(Validity validity) {
  return std::array{"not_yet_valid", "valid", "expiring", "expired"}.at(static_cast<std::size_t>(validity));
}

bool is_step_back(const proto::OwnCertificate& old, const proto::OwnCertificate& fresh, std::int64_t now) {
  return is_usable(old, now) && !is_usable(fresh, now);
}

std::string format_time(std::int64_t time) {
  const std::time_t seconds = time;
  std::tm fields{};
  ::gmtime_r(&seconds, &fields);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", &fields)};
}

std::string list_names(const proto::OwnCertificate& certificate) {
  std::string text;
  for (const std::string& name : certificate.names()) text += (text.empty() ? "" : ", ") + name;
  return certificate.more_names() == 0 ? text : text + " and " + std::to_string(certificate.more_names()) + " more";
}

std::string describe(const proto::OwnCertificate& certificate, std::int64_t now) {
  const std::string file = certificate.file().empty() ? "" : " in " + certificate.file();
  const std::string which = "the certificate for " + list_names(certificate) + file + ", which ";
  const std::string end = format_time(certificate.not_after());
  switch (validity_of(certificate, now)) {
    case Validity::kNotYetValid:
      return which + "is not valid before " + format_time(certificate.not_before());
    case Validity::kExpiring:
      return which + "expires soon, at " + end;
    case Validity::kExpired:
      return which + "expired at " + end;
    default:
      return which + "is valid until " + end;
  }
}

bool ExpiryReminder::is_due(const proto::OwnCertificate& certificate, std::int64_t now) {
  const Validity validity = validity_of(certificate, now);
  if (validity == Validity::kValid || (validity == warned_of_ && now < warned_at_ + kDay)) return false;
  warned_of_ = validity;
  warned_at_ = now;
  return true;
}

}  // namespace ssl2::report
