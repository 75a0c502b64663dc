#pragma once

#include <string>

#include "schemas/admin.pb.h"

namespace ssl2::report {

// The text exposition format, version 0.0.4.
std::string prometheus_text(const proto::Status& status, const proto::CertificateList& certificates);
// Without the series by VM and by worker, and without those that cover all VMs of a user.
std::string prometheus_text_of_vm(const proto::Status& status, const proto::CertificateList& certificates);

}  // namespace ssl2::report
