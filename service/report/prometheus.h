#pragma once

#include <string>

#include "schemas/admin.pb.h"

namespace ssl2::report {

// The text exposition format, version 0.0.4.
std::string prometheus_text(const proto::Status& status);

}  // namespace ssl2::report
