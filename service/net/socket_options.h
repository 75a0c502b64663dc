#pragma once

#include "schemas/socket.pb.h"

namespace ssl2::net {

using SocketOptionList = google::protobuf::RepeatedPtrField<proto::SocketOption>;

// Both throw Failure for an option that clients may not use, or that the kernel refuses.
void set_options(int socket, const SocketOptionList& options);
proto::SocketOptions get_options(int socket, const SocketOptionList& options);

}  // namespace ssl2::net
