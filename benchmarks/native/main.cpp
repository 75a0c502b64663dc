// ssl2-bench's peer with no VM. It takes one step for each line of input, and answers with an Erlang term.
#include <malloc.h>
#include <poll.h>
#include <unistd.h>

#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <list>
#include <sstream>
#include <utility>

#include "benchmarks/native/clients.h"
#include "benchmarks/native/server.h"

namespace ssl2::bench {
namespace {

template <typename Word>
Word next(std::istream& words) {
  Word word{};
  if (!(words >> word)) throw std::invalid_argument("a step lacks an argument");
  return word;
}

std::string suite_name(std::uint16_t cipher) {
  if (cipher == 0x1301) return "TLS_AES_128_GCM_SHA256";
  if (cipher == 0x1303) return "TLS_CHACHA20_POLY1305_SHA256";
  return "suite " + std::to_string(cipher);
}

Limit read_limit(std::istream& words) {
  if (next<std::string>(words) == "count") return {.count = next<std::uint64_t>(words)};
  const std::chrono::duration<double> seconds(next<double>(words));
  return {.time = std::chrono::steady_clock::now() + std::chrono::ceil<std::chrono::microseconds>(seconds)};
}

std::int64_t system_time_ns() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

class Driver {
 public:
  Driver(const std::string& engine_path, std::string certificate_file)
      : engine_(engine_path), certificate_file_(std::move(certificate_file)) {}

  std::string step(std::istream& words) {
    const auto name = next<std::string>(words);
    if (name == "serve") return serve(read_target(words));
    if (name == "probe") return '"' + suite_name(read_target(words).open(Service::sink, 0).negotiated().cipher) + '"';
    if (name == "open") return open(words);
    if (name == "run") return run(read_limit(words));
    if (name == "trim") return std::to_string(::malloc_trim(0));
    if (name != "close") throw std::invalid_argument("unknown step " + name);
    clients_.reset();
    servers_.clear();
    return "ok";
  }

 private:
  Target read_target(std::istream& words) { return {engine_, next<std::string>(words), next<std::uint16_t>(words)}; }

  std::string serve(const Target& where) {
    ListenOptions options{.tls = pinned_options(), .ip = where.ip, .backlog = 4096};
    options.tls.certificate_file = certificate_file_;
    const Listener listener = engine_.listen(where.port, options);
    servers_.emplace_back(listener);
    return "{ok, " + std::to_string(listener.address().port) + "}";
  }

  std::string open(std::istream& words) {
    const Target target = read_target(words);
    const auto kind = next<std::string>(words);
    const auto connections = next<std::size_t>(words);
    clients_.emplace(target, kind, connections, next<std::size_t>(words));
    return "ok";
  }

  std::string run(const Limit& limit) {
    const std::int64_t started = system_time_ns();
    const Tally tally = clients_.value().run(limit);
    std::ostringstream term;
    term << "#{started_ns => " << started << ", ended_ns => " << system_time_ns() << ", messages => " << tally.messages
         << ", bytes => " << tally.bytes << ", latencies_ns => [";
    for (const char* comma = ""; const std::int64_t latency : tally.latencies_ns) {
      term << std::exchange(comma, ",") << latency;
    }
    return term.str() + "]}";
  }

  Engine engine_;
  std::string certificate_file_;
  std::list<Server> servers_;
  std::optional<Clients> clients_;
};

// Also in the middle of a step, which may be one that never ends.
[[noreturn]] void exit_with_input() {
  pollfd input{STDIN_FILENO, 0, 0};
  while (::poll(&input, 1, -1) <= 0) {
  }
  std::_Exit(0);
}

// It leaves without destructors, which would wait for open connections.
[[noreturn]] void run(const std::string& engine_path, const std::string& certificate_file) {
  std::thread(exit_with_input).detach();
  std::optional<Driver> driver;
  try {
    driver.emplace(engine_path, certificate_file);
    for (std::string line; std::getline(std::cin, line);) {
      std::istringstream words(line);
      std::cout << driver->step(words) << "." << std::endl;
    }
  } catch (const std::exception& error) {
    std::cout << "{failed, " << std::quoted(error.what()) << "}." << std::endl;
    std::_Exit(1);
  }
  std::_Exit(0);
}

}  // namespace
}  // namespace ssl2::bench

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "ssl2-bench runs this program, as: ssl2-bench-native ENGINE_SOCKET CERTIFICATE_FILE\n";
    return 2;
  }
  ssl2::bench::run(argv[1], argv[2]);
}
