// Delivery while the VM halts. A halt stops no application and runs no process, but unless it is told not to flush, it
// waits for every port that has something queued. So this is a port driver, whose one port has a byte queued until
// delivery is over.
#pragma once

#include <string>

namespace ssl2::nif {

class Channel;

namespace halt {

// Installs the driver, once, and returns its name. A port's command is that name and two numbers: the milliseconds
// without progress after which it gives up on unsent bytes, and on bytes that are only unacknowledged.
const std::string& driver();

void add(Channel& channel);
void remove(Channel& channel);

}  // namespace halt
}  // namespace ssl2::nif
