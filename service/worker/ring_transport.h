#pragma once

#include "service/worker/stream.h"
#include "service/worker/transport.h"
#include "shm/ring_reader.h"
#include "shm/ring_writer.h"

namespace ssl2::saved {
class RingTransport;
}

namespace ssl2::worker {

// A second pair of rings through which the client itself carries a connection's ciphertext. The client sees it as a
// stream, the connection as its transport, and either may finish with it first.
class RingTransport final : public Transport, public Stream {
 public:
  RingTransport(StreamHost& host, Handle handle);
  // An empty message gives one that has left its slot.
  RingTransport(StreamHost& host, const saved::RingTransport& from);

  void save(saved::RingTransport& into) const;
  [[nodiscard]] Handle handle() const { return handle_; }

  Result read(std::span<std::byte> into) override;
  [[nodiscard]] bool may_have_input() const override { return may_have_input_; }
  Result write(std::span<const std::byte> bytes) override;
  void shutdown_write() override;
  [[nodiscard]] std::size_t undelivered() const override { return 0; }
  void release(bool reset) override;
  [[nodiscard]] int socket() const override { return -1; }

  [[nodiscard]] Weight weight() const override { return Weight::light; }
  void take_turn() override;
  void sweep() override;
  void shutdown(shm::Position position) override;
  void close(const CloseRequest& request) override;
  void abandon(bool reset) override;

 private:
  void leave_if_done();

  StreamHost& host_;
  Handle handle_;
  std::optional<shm::RingReader> input_;   // Gone once the slot is free.
  std::optional<shm::RingWriter> output_;  // Gone once the client has closed.
  std::optional<shm::Position> input_end_;
  RequestId close_request_ = 0;
  bool output_ended_ = false;
  bool released_ = false;
  bool may_have_input_ = true;
};

}  // namespace ssl2::worker
