// A client sends a worker's channel any requests and descriptors, moves data through real TLS sessions, and writes
// anything to the segment. The channel must come to rest after each step, answer no request twice, and leave nothing.

#include <sys/socket.h>

#include <fstream>
#include <sstream>

#include "bindings/cpp/stream.h"
#include "ipc/unix_address.h"
#include "service/log.h"
#include "service/worker/channel.h"
#include "tests/forgery/forgery.h"
#include "tests/fuzz/caller.h"

namespace ssl2::fuzz {
namespace {

using proto::Request;

constexpr shm::Geometry kGeometry{.slots = 16, .budget_bytes = 512 * shm::kKiB};
constexpr std::uint64_t kListener = 1;
constexpr std::uint64_t kServerConfig = 1;
constexpr std::uint64_t kClientConfig = 2;
constexpr int kMostRounds = 1000;

std::string encoded_config(bool server) {
  static const std::string identity = (std::ostringstream() << std::ifstream(IDENTITY_FILE).rdbuf()).str();
  require(!identity.empty(), "the seeds have been made");
  proto::TlsConfig config;
  config.set_server(server);
  config.set_resume_tls13(true);
  if (server) {
    config.add_credentials()->add_certificates()->add_parts(identity);
    config.mutable_credentials(0)->mutable_key()->add_parts(identity);
  }
  return config.SerializeAsString();
}

std::vector<ipc::Fd> list_of(ipc::Fd fd) {
  std::vector<ipc::Fd> fds;
  fds.push_back(std::move(fd));
  return fds;
}

class Rig {
 public:
  explicit Rig(Input& input) : input_(input) {
    ledger_.set_limits({.connections = 12, .tls_configurations = 4, .memory_bytes = UINT64_MAX, .workers = 1});
    shared_.catch_up_with_supervisor = [] {};
    listen();
    auto [ours, theirs] = ipc::socket_pair(SOCK_STREAM);
    caller_.emplace(std::move(ours));
    channel_.emplace(shared_, proto::AddClient(), std::move(theirs), ipc::duplicate(ledger_.fd()), kGeometry);
    settle();
    require(endpoint_ != nullptr, "the channel is ready");
  }

  void run() {
    for (int steps = 0; steps < 48 && input_.remaining_bytes() > 0 && !caller_->detached(); ++steps) {
      (this->*input_.PickValueInArray({&Rig::improvise, &Rig::improvise, &Rig::open_pair, &Rig::open_codec,
                                       &Rig::start_handshake, &Rig::dial, &Rig::write, &Rig::relay, &Rig::forge,
                                       &Rig::close_stream}))();
      if (input_.ConsumeIntegral<std::uint8_t>() % 4 != 3) settle();
    }
    caller_.reset();
    settle();
  }

 private:
  struct Stream {
    std::uint64_t handle;
    std::unique_ptr<client::Outgoing> out;
    std::unique_ptr<client::Incoming> in;
  };

  // The kernel picks a name for it in the abstract namespace.
  void listen() {
    ipc::Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    auto* address = reinterpret_cast<sockaddr*>(&listener_address_);
    require(::bind(socket.get(), address, sizeof(sa_family_t)) == 0 && ::listen(socket.get(), 8) == 0 &&
                ::getsockname(socket.get(), address, &listener_address_size_) == 0,
            "a Unix socket listens");
    std::vector<ipc::Fd> fds = list_of(std::move(socket));
    auto returns = ipc::socket_pair(SOCK_DGRAM | SOCK_NONBLOCK);
    fds.push_back(std::move(returns.first));
    fds.push_back(std::move(returns.second));
    shared_.listeners.try_emplace(kListener, shared_.loop, shared_.overflowing, std::move(fds)).first->second.grant(0);
  }

  void settle() {
    for (int rounds = 0;; ++rounds) {
      require(rounds < kMostRounds, "the worker comes to rest");
      bool worked = shared_.loop.poll();
      for (const auto weight : {worker::Weight::light, worker::Weight::heavy, worker::Weight::handshake}) {
        worked = channel_->serve(weight) || worked;
      }
      channel_->flush_notifications();
      if (caller_) take_events();
      if (!worked) return;
    }
  }

  void take_events() {
    for (auto& [event, fds] : caller_->receive()) {
      if (event.has_channel_ready()) {
        const shm::Geometry geometry{event.channel_ready().slots(), event.channel_ready().budget_bytes()};
        endpoint_ = client::map_channel(geometry, fds.at(0), std::move(fds.at(1)));
      }
      if (event.opened().carrier_handle() != 0) add_stream(event.opened().carrier_handle());
      if (event.has_opened()) add_stream(event.opened().handle());
    }
  }

  void add_stream(std::uint64_t handle) {
    const shm::Slot slot = client::slot_of(*endpoint_, handle);
    handles_.push_back(handle);
    streams_.erase(slot);
    streams_[slot] = {handle, std::make_unique<client::Outgoing>(endpoint_, slot),
                      std::make_unique<client::Incoming>(endpoint_, slot)};
  }

  // Of a stream that is open, of one that was, or of the listener.
  std::uint64_t any_handle() {
    return handles_.rbegin()[input_.ConsumeIntegralInRange<std::ptrdiff_t>(0, std::ssize(handles_) - 1)];
  }

  Stream* any_stream() {
    const auto found = streams_.find(client::slot_of(*endpoint_, any_handle()));
    return found == streams_.end() ? nullptr : &found->second;
  }

  void improvise() {
    Request base;
    base.set_config_id(input_.ConsumeIntegralInRange<std::uint64_t>(0, kClientConfig));
    std::vector<ipc::Fd> fds;
    if (input_.ConsumeBool()) fds = list_of(ipc::socket_pair(input_.PickValueInArray({SOCK_STREAM, SOCK_DGRAM})).first);
    caller_->improvise(input_, any_handle(), base, std::move(fds));
  }

  // Two connections of this channel that talk to each other.
  void open_pair() {
    Request request;
    request.mutable_adopt();
    auto ends = ipc::socket_pair(SOCK_STREAM);
    caller_->send(request, list_of(std::move(ends.first)));
    caller_->send(request, list_of(std::move(ends.second)));
    settle();
    handshake(handles_.back(), true);
    handshake(handles_.at(std::max<std::size_t>(handles_.size(), 2) - 2), false);
  }

  void open_codec() {
    Request request;
    request.mutable_open_codec();
    caller_->send(request);
  }

  void start_handshake() {
    const bool server = input_.ConsumeBool();
    handshake(any_handle(), server);
  }

  void handshake(std::uint64_t handle, bool server) {
    Request request;
    request.set_config_id(server ? kServerConfig : kClientConfig);
    request.set_config(encoded_config(server) + input_.ConsumeBytesAsString(input_.ConsumeIntegralInRange(0, 15)));
    request.mutable_handshake()->set_handle(handle);
    proto::HandshakeParameters& parameters = *request.mutable_handshake()->mutable_parameters();
    if (!parameters.ParseFromString(input_.ConsumeBytesAsString(input_.ConsumeIntegralInRange(0, 15)))) {
      parameters.Clear();
    }
    caller_->send(request);
  }

  // A peer that sends a few bytes, and may stay.
  void dial() {
    ipc::Fd peer(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (::connect(peer.get(), reinterpret_cast<sockaddr*>(&listener_address_), listener_address_size_) != 0) return;
    const std::string bytes = input_.ConsumeBytesAsString(input_.ConsumeIntegralInRange(0, 15));
    ::send(peer.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (input_.ConsumeBool()) peer_ = std::move(peer);
    Request request;
    request.mutable_accept()->set_listener(kListener);
    caller_->send(request);
  }

  void write() {
    static const std::vector<std::byte> zeros(UINT16_MAX * 4);
    send(any_stream(), std::span(zeros).first(input_.ConsumeIntegral<std::uint16_t>() * std::size_t{4}));
  }

  // Between the carriers of two codecs, this is the network.
  void relay() {
    static std::vector<std::byte> buffer(shm::kBlockBytes.back());
    Stream* from = any_stream();
    if (from == nullptr) return;
    const std::size_t count = from->in->read(buffer);
    from->in->release();
    send(any_stream(), std::span(buffer).first(count));
  }

  static void send(Stream* stream, std::span<const std::byte> bytes) {
    if (stream == nullptr) return;
    stream->out->write(bytes);
    stream->out->flush();
  }

  // The worker reuses a slot only after its Outgoing has gone.
  void close_stream() {
    const std::uint64_t handle = any_handle();
    Request request;
    request.mutable_close()->set_handle(handle);
    request.mutable_close()->set_manner(proto::Close::RESET);
    caller_->send(request);
    settle();
    if (const auto gone = streams_.extract(client::slot_of(*endpoint_, handle))) gone.mapped().out->reclaim();
  }

  void forge() {
    const shm::Slot slot = client::slot_of(*endpoint_, any_handle());
    const shm::Lane& lane = input_.ConsumeBool() ? endpoint_->own : endpoint_->other;
    const auto field = input_.ConsumeEnum<test::Field>();
    test::forge(lane, slot, field, input_.ConsumeIntegral<std::uint64_t>());
    endpoint_->ready_out.push(slot);
  }

  Input& input_;
  ledger::Ledger ledger_;
  worker::Shared shared_;
  std::optional<worker::Channel> channel_;
  std::optional<Caller> caller_;
  std::shared_ptr<shm::Endpoint> endpoint_;
  std::map<shm::Slot, Stream> streams_;
  std::vector<std::uint64_t> handles_{kListener};
  sockaddr_un listener_address_{AF_UNIX, {}};
  socklen_t listener_address_size_ = sizeof listener_address_;
  ipc::Fd peer_;
};

}  // namespace
}  // namespace ssl2::fuzz

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  ssl2::log::set_level(ssl2::log::Level::kError);
  ssl2::fuzz::refusing_address();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const ssl2::fuzz::DescriptorCheck check;
  ssl2::fuzz::Input input(data, size);
  ssl2::fuzz::Rig rig(input);
  try {
    rig.run();
  } catch (const ssl2::shm::Violation&) {
    // The client's own rings have met what it forged.
  }
  return 0;
}
