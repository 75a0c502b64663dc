#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "schemas/control.pb.h"
#include "service/handover/state_transfer.h"
#include "service/io/peer.h"
#include "service/supervisor/admission.h"

namespace ssl2::supervisor {

class Caller;

// Answers one request, now or later. It does nothing once the caller has gone.
class Reply {
 public:
  Reply(std::weak_ptr<Caller> caller, std::uint64_t request) : caller_(std::move(caller)), request_(request) {}

  void send(proto::Event event = {}, std::vector<ipc::Fd> fds = {}) const;
  void fail(const proto::Error& error) const;
  // In parts, since it may be too long for one event. `make` is not called for a caller that is behind in its reading.
  void send_in_parts(const std::function<std::string(const Caller&)>& make) const;

  // 0 once it has gone.
  [[nodiscard]] std::uint64_t caller_id() const;
  [[nodiscard]] std::uint64_t request() const { return request_; }

 private:
  std::weak_ptr<Caller> caller_;
  std::uint64_t request_;
};

// One connection to the control socket: a VM once it has attached, or ssl2ctl.
class Caller : public std::enable_shared_from_this<Caller> {
 public:
  // An exception from `on_request` becomes the reply.
  using OnRequest = std::function<void(Caller&, const proto::Request&, std::vector<ipc::Fd>&, const Reply&)>;

  Caller(io::Loop& loop, std::uint64_t id, Credentials credentials, io::Peer::Resumed link, OnRequest on_request,
         io::Callback on_end);

  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] bool congested() const { return peer_.congested(); }
  [[nodiscard]] const Credentials& credentials() const { return credentials_; }
  [[nodiscard]] uid_t uid() const { return credentials_.uid; }
  [[nodiscard]] std::string describe() const;

  [[nodiscard]] bool attached() const { return attached_; }
  [[nodiscard]] const proto::Attach& attach() const { return attach_; }
  void mark_attached(const proto::Attach& attach);

  void send(const proto::Event& event, std::vector<ipc::Fd> fds = {}) { peer_.send(event, std::move(fds)); }
  // `on_end` follows from the loop.
  void drop() { peer_.drop(); }

  void pause() { peer_.pause(); }
  void resume() { peer_.resume(); }
  void save(saved::Supervisor::Caller& into, handover::Outgoing& descriptors) const;

 private:
  void on_frame(ipc::Frame frame);

  std::uint64_t id_;
  Credentials credentials_;
  OnRequest on_request_;
  io::Peer peer_;
  io::Timer attach_deadline_;
  bool attached_ = false;
  proto::Attach attach_;
};

}  // namespace ssl2::supervisor
