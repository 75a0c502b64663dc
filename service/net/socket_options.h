#pragma once

#include "schemas/socket.pb.h"

namespace ssl2::net {

using SocketOptionList = google::protobuf::RepeatedPtrField<proto::SocketOption>;

// Every client's sockets belong to the engine's user, and the kernel lets one user's sockets share a port. So only that
// user may set SO_REUSEPORT: anyone else could take connections that are meant for another.
enum class Requester { kAnyUser, kEnginesUser };

// Both throw Failure for an option that clients may not use, or that the kernel refuses.
void set_options(int socket, const SocketOptionList& options, Requester requester = Requester::kAnyUser);
proto::SocketOptions get_options(int socket, const SocketOptionList& options);

}  // namespace ssl2::net
