// Two callers send a supervisor any requests. Each request is answered once, neither caller can touch the other's
// listeners, and nothing is left when they have gone.

#include <sys/socket.h>

#include "schemas/release.h"
#include "service/log.h"
#include "service/supervisor/clients.h"
#include "tests/fuzz/caller.h"

namespace ssl2::fuzz {
namespace {

// It has no workers.
class Supervisor {
 public:
  Caller call() {
    auto [ours, theirs] = ipc::socket_pair(SOCK_STREAM);
    clients_.add(std::move(theirs));
    return Caller(std::move(ours));
  }

  void settle() {
    while (loop_.poll()) {
    }
  }

  [[nodiscard]] const auto& listeners() const { return listeners_.all(); }

 private:
  io::Loop loop_;
  supervisor::WorkerPool workers_{loop_, 0, {}};
  supervisor::Listeners listeners_{workers_};
  supervisor::Accounts accounts_;
  supervisor::Clients clients_{
      loop_,
      workers_,
      listeners_,
      accounts_,
      {[](auto&, const auto&, const supervisor::Reply& reply) { reply.send(); }, [](auto&) {}, [](auto&) {}}};
};

void attach_and_listen(Caller& caller) {
  proto::Request request;
  request.mutable_attach()->set_newest_protocol(kNewestProtocol);
  caller.send(request);
  request.mutable_listen();
  caller.send(request);
}

void misbehave(Input& input, Supervisor& engine) {
  Caller caller = engine.call();
  std::vector<std::uint64_t> subjects{1, engine.listeners().begin()->first};
  if (input.ConsumeBool()) attach_and_listen(caller);
  for (int steps = 0; steps < 32 && input.remaining_bytes() > 0; ++steps) {
    caller.improvise(input, subjects.at(input.ConsumeIntegralInRange<std::size_t>(0, subjects.size() - 1)));
    engine.settle();
    for (const auto& [event, fds] : caller.receive()) {
      if (event.has_listening()) subjects.push_back(event.listening().listener());
    }
    require(caller.all_answered() || caller.detached(), "every request is answered");
  }
}

void run(Input& input) {
  Supervisor engine;
  Caller bystander = engine.call();
  attach_and_listen(bystander);
  engine.settle();
  require(engine.listeners().size() == 1, "the bystander listens");
  const std::uint64_t listener = engine.listeners().begin()->first;
  misbehave(input, engine);
  engine.settle();
  require(engine.listeners().size() == 1 && engine.listeners().contains(listener), "only the bystander's is left");
}

}  // namespace
}  // namespace ssl2::fuzz

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  ssl2::log::set_level(ssl2::log::Level::kError);
  ssl2::fuzz::refusing_address();
  // Asio opens its signal pipe once.
  const ssl2::fuzz::Supervisor first;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const ssl2::fuzz::DescriptorCheck check;
  ssl2::fuzz::Input input(data, size);
  ssl2::fuzz::run(input);
  return 0;
}
