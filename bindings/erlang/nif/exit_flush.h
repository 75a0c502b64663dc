// When the VM exits, sockets hand over what they have accepted, for as long as that makes progress.
#pragma once

namespace ssl2::nif {

class Channel;

namespace exit_flush {

void add(Channel& channel);
void remove(Channel& channel);
// Whether the bytes must reach the kernel, and not only the rings.
void set_wait_for_engine(bool wait);

}  // namespace exit_flush
}  // namespace ssl2::nif
