// No call that the engine makes is meant to wait, but a client can make one: the last close of a socket with SO_LINGER
// and unsent bytes waits, and any descriptor that a client sends, wanted or not, may end up as that last copy. The
// kernel gives such a wait up when a signal comes. So a timer sends one now and then, but only while the loop is awake.
#pragma once

#include <chrono>

namespace ssl2::io::interrupter {

inline constexpr std::chrono::milliseconds kLongestWait{20};

// A client that holds a listening socket can also make accept wait. The kernel would resume that call.
enum class Calls : bool { resume, fail_with_eintr };

// For a process with one thread. Until this is called, the others do nothing. Throws std::system_error.
void start(Calls calls);

void loop_wakes();
void loop_sleeps();

}  // namespace ssl2::io::interrupter
