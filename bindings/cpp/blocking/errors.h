#pragma once

#include <string>

#include "schemas/error.pb.h"
#include "ssl2/client.h"

namespace ssl2::blocking {

Error to_error(const proto::Error& error);
Error system_failure(int number, const std::string& what);

}  // namespace ssl2::blocking
