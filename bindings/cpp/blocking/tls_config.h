// From the public options to the engine's messages. Each function throws Error if the options cannot be honoured.
#pragma once

#include <string>

#include "schemas/tls.pb.h"
#include "ssl2/client.h"

namespace ssl2::blocking {

// An encoded TlsConfig.
std::string client_config(const ConnectOptions& options);
std::string server_config(const ListenOptions& options);

proto::HandshakeParameters client_parameters(const std::string& host, const ConnectOptions& options);

}  // namespace ssl2::blocking
