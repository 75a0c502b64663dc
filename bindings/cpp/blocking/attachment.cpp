#include "bindings/cpp/blocking/attachment.h"

#include <cerrno>
#include <system_error>

#include "bindings/cpp/blocking/errors.h"
#include "schemas/release.h"
#include "shm/address_space.h"

namespace ssl2::blocking {
namespace {

ipc::Fd connect_to_engine(const std::string& path) {
  try {
    return ipc::Link::connect(path);
  } catch (const std::system_error& error) {
    throw system_failure(error.code().value(), "cannot reach an engine at " + path);
  }
}

}  // namespace

Attachment::Attachment(const std::string& path, const Deadline& deadline)
    : line_(connect_to_engine(path)), thread_([this] { run(); }) {
  try {
    attach(deadline);
  } catch (...) {
    stop();
    throw;
  }
}

void Attachment::attach(const Deadline& deadline) {
  proto::Request request;
  proto::Attach& body = *request.mutable_attach();
  body.set_oldest_protocol(kOldestProtocol);
  body.set_newest_protocol(kNewestProtocol);
  body.set_release(kRelease);
  body.set_name(program_invocation_short_name);
  body.set_spare_address_space(shm::spare_address_space());
  const Reply reply;
  post(request, reply.handler());
  reply.get(deadline, "attaching to the engine");
}

std::shared_ptr<Channel> Attachment::channel(const Deadline& deadline) {
  std::unique_lock lock(mutex_);
  std::shared_ptr<Channel> chosen;
  if (!deadline.wait(changed_, lock, [&] { return loss_ || (chosen = next_in_rotation()); })) {
    throw Error(Error::Code::timeout, "timed out while the engine had no worker");
  }
  if (loss_) throw Error(Error::Code::closed, *loss_);
  return chosen;
}

std::shared_ptr<Channel> Attachment::next_in_rotation() {
  for (std::size_t tried = 0; tried < channels_.size(); ++tried) {
    const std::shared_ptr<Channel>& candidate = channels_[++turn_ % channels_.size()];
    if (candidate->takes_work()) return candidate;
  }
  return nullptr;
}

void Attachment::run() {
  const auto observer = [this](const proto::Event& event, std::vector<ipc::Fd>& fds) {
    if (!event.has_channel_offer()) return;
    if (fds.empty()) throw system_failure(EMFILE, "a channel did not arrive");
    add_channel(std::move(fds.front()));
  };
  std::string reason = "the engine is gone";
  try {
    while (!stopping_ && line_.serve(-1, -1, observer)) {
    }
  } catch (const std::exception& error) {
    reason = std::string("the connection to the engine failed: ") + error.what();
  }
  std::unique_lock lock(mutex_);
  loss_ = reason;
  changed_.notify_all();
  lock.unlock();
  line_.end(reason);
}

void Attachment::add_channel(ipc::Fd socket) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(channels_, [](const std::shared_ptr<Channel>& channel) {
    if (!channel->ended()) return false;
    channel->stop();
    return true;
  });
  channels_.push_back(std::make_shared<Channel>(std::move(socket), [this] {
    const std::scoped_lock waiters(mutex_);
    changed_.notify_all();
  }));
}

void Attachment::stop() {
  stopping_ = true;
  line_.wake();
  thread_.join();
  for (const std::shared_ptr<Channel>& channel : channels_) channel->stop();
}

}  // namespace ssl2::blocking
