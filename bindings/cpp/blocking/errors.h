#pragma once

#include <string>

#include "schemas/error.pb.h"
#include "ssl2/client.h"

namespace ssl2::blocking {

Error to_error(const proto::Error& error);
// A client that was given no roots, and refused a server for want of one, is told how to give it.
Error with_advice(const Error& error, const ConnectOptions& options);
Error system_failure(int number, const std::string& what);

}  // namespace ssl2::blocking
