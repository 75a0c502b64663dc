#include "service/report/expiry.h"

#include <gtest/gtest.h>

#include <vector>

namespace ssl2::report {
namespace {

constexpr std::int64_t kHour = 3600;

TEST(ExpiryReminder, WarnsInTheLastTenthThenDailyAndAtTheEnd) {
  proto::OwnCertificate certificate;
  certificate.set_not_after(600 * kHour);
  ExpiryReminder reminder;
  std::vector<std::int64_t> hours;
  for (std::int64_t hour = 0; hour < 650; ++hour) {
    if (reminder.is_due(certificate, hour * kHour)) hours.push_back(hour);
  }
  EXPECT_EQ(hours, (std::vector<std::int64_t>{540, 564, 588, 601, 625, 649}));
}

}  // namespace
}  // namespace ssl2::report
