// A handshake in progress is BoringSSL's state, which cannot leave its process. So in an upgrade the connection moves,
// and the old worker goes on with the handshake alone: ciphertext comes and goes over a link, and the finished session
// follows. No channel waits for a slow peer. This is the old worker's half; remote_handshake.h has the successor's.
#pragma once

#include <map>

#include "service/handover/state.pb.h"
#include "service/io/peer.h"
#include "service/worker/config.h"
#include "service/worker/stream.h"

namespace ssl2::worker {

// The handshakes that one channel had in progress at the upgrade.
class RetainedHandshakes {
 public:
  RetainedHandshakes(io::Loop& loop, ipc::Fd link, tls::Keyring& keyring, std::uint32_t uid);

  // `hosts` and `chosen` are as in advance_handshake().
  void add(Handle handle, tls::Session&& session, std::shared_ptr<const Config> hosts, std::string chosen);
  // The successor has closed the link, as it does after the last of them, or the time for a handshake is up.
  [[nodiscard]] bool finished() const { return !peer_; }

 private:
  class Handshake final : private tls::SessionHost {
   public:
    Handshake(tls::Session&& session, std::shared_ptr<const Config> hosts, std::string chosen);

    saved::HandshakeResult step(saved::HandshakeCall& call, const RetainedHandshakes& owner);

   private:
    std::span<std::byte>& waiting_ciphertext() override { return input_; }
    std::span<std::byte> append_ciphertext(std::size_t size) override;
    void notify(proto::TlsNotice notice) override { *result_.add_notices() = std::move(notice); }

    tls::Session session_;
    std::shared_ptr<const Config> hosts_;
    std::string chosen_;
    std::span<std::byte> input_;
    saved::HandshakeResult result_;
  };

  void on_frame(const ipc::Frame& frame);
  [[nodiscard]] std::shared_ptr<const tls::Context> context_for(const saved::HandshakeCall& call) const;

  tls::Keyring& keyring_;
  std::uint32_t uid_;
  std::map<Handle, Handshake> handshakes_;
  std::optional<io::Peer> peer_;
  io::Timer deadline_;
};

}  // namespace ssl2::worker
