// Any bytes, in any pieces and with any descriptors, give a Link the frames that one pass over the whole stream finds.

#include <sys/socket.h>

#include "ipc/descriptor_passing.h"
#include "ipc/link.h"
#include "tests/fuzz/fuzz.h"

namespace ssl2::fuzz {
namespace {

constexpr std::size_t kLimit = 300;

struct Expected {
  std::size_t descriptors;
  std::string payload;
};

std::vector<Expected> frames_in(std::string_view stream) {
  std::vector<Expected> frames;
  while (stream.size() >= 4) {
    const auto* header = reinterpret_cast<const unsigned char*>(stream.data());
    const std::size_t size = header[1] * 65536U + header[2] * 256U + header[3];
    if (header[0] > ipc::kMaxDescriptorsPerMessage || size > kLimit || stream.size() < 4 + size) break;
    frames.push_back({header[0], std::string(stream.substr(4, size))});
    stream.remove_prefix(4 + size);
  }
  return frames;
}

void take_frames(ipc::Link& link, std::vector<ipc::Frame>& frames) {
  while (link.fill()) {
    while (auto frame = link.next()) frames.push_back(std::move(*frame));
  }
}

void run(Input& input) {
  auto [sender, receiver] = ipc::socket_pair(SOCK_STREAM);
  ipc::Link link(std::move(receiver), kLimit);
  std::string stream;
  std::vector<ipc::Frame> frames;
  bool sent_descriptors = false;
  for (int pieces = 0; pieces < 64 && input.remaining_bytes() > 0; ++pieces) {
    std::vector<ipc::Fd> fds(input.ConsumeIntegralInRange<std::size_t>(0, ipc::kMaxDescriptorsPerMessage));
    for (ipc::Fd& fd : fds) fd = ipc::Fd(::open("/dev/null", O_RDONLY | O_CLOEXEC));
    sent_descriptors = sent_descriptors || !fds.empty();
    const std::string piece = input.ConsumeBytesAsString(input.ConsumeIntegral<std::uint8_t>());
    require(ipc::send_with_descriptors(sender.get(), piece, fds) == std::ssize(piece), "the socket takes a piece");
    stream += piece;
    if (input.ConsumeBool()) take_frames(link, frames);
  }
  take_frames(link, frames);

  const std::vector<Expected> expected = frames_in(stream);
  const bool may_stop_early = sent_descriptors && link.ended();
  require(may_stop_early ? frames.size() <= expected.size() : frames.size() == expected.size(), "every frame comes");
  for (std::size_t i = 0; i < frames.size(); ++i) {
    require(frames[i].payload == expected[i].payload, "a frame holds what was sent");
    require(frames[i].fds.size() <= expected[i].descriptors, "a frame has only the descriptors that it announced");
  }
}

}  // namespace
}  // namespace ssl2::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const ssl2::fuzz::DescriptorCheck check;
  ssl2::fuzz::Input input(data, size);
  ssl2::fuzz::run(input);
  return 0;
}
