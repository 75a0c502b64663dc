#include "bindings/cpp/blocking/attachment.h"

#include <cerrno>
#include <system_error>

#include "bindings/cpp/blocking/errors.h"
#include "schemas/release.h"
#include "shm/address_space.h"

namespace ssl2::blocking {
namespace {

constexpr std::chrono::milliseconds kAttachInterval{100};

ipc::Fd connect_to_engine(const std::string& path) {
  try {
    return ipc::Link::connect(path);
  } catch (const std::system_error& error) {
    throw system_failure(error.code().value(), "cannot reach an engine at " + path);
  }
}

proto::Request attach_request() {
  proto::Request request;
  proto::Attach& body = *request.mutable_attach();
  body.set_oldest_protocol(kOldestProtocol);
  body.set_newest_protocol(kNewestProtocol);
  body.set_release(kRelease);
  body.set_name(program_invocation_short_name);
  body.set_spare_address_space(shm::spare_address_space());
  return request;
}

}  // namespace

Attachment::Attachment(std::string path, const Deadline& deadline)
    : path_(std::move(path)),
      control_(std::make_shared<ControlLink>(connect_to_engine(path_))),
      thread_([this] { run(); }) {
  try {
    const Reply reply;
    post(attach_request(), reply.handler());
    reply.get(deadline, "attaching to the engine");
  } catch (...) {
    stop();
    throw;
  }
}

std::shared_ptr<ControlLink> Attachment::control() {
  const std::scoped_lock lock(mutex_);
  return control_;
}

void Attachment::post(proto::Request request, ReplyHandler on_reply, std::vector<ipc::Fd> fds) {
  control()->post(std::move(request), std::move(on_reply), std::move(fds));
}

Attachment::Workers Attachment::workers() {
  const std::scoped_lock lock(mutex_);
  Workers ready{engine_, {}};
  if (!loss_) std::ranges::copy_if(channels_, std::back_inserter(ready.channels), &Channel::takes_work);
  return ready;
}

void Attachment::watch(const std::shared_ptr<std::function<void()>>& on_channel) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(watchers_, [](const auto& watcher) { return watcher.expired(); });
  watchers_.emplace_back(on_channel);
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
  do {
    serve(*control());
  } while (attach_again());
}

void Attachment::serve(ControlLink& current) {
  const auto observer = [this](const proto::Event& event, std::vector<ipc::Fd>& fds) {
    listening_socket_ = event.has_listening() && !fds.empty() ? std::move(fds.front()) : ipc::Fd();
    if (event.has_attached()) {
      const std::scoped_lock lock(mutex_);
      ++engine_;
      loss_.reset();
    }
    if (!event.has_channel_offer()) return;
    if (fds.empty()) throw system_failure(EMFILE, "a channel did not arrive");
    add_channel(std::move(fds.front()));
  };
  std::string reason = "the engine is gone";
  try {
    while (!stopping_ && current.serve(-1, -1, observer)) {
    }
  } catch (const std::exception& error) {
    reason = std::string("the connection to the engine failed: ") + error.what();
  }
  std::unique_lock lock(mutex_);
  loss_ = reason;
  changed_.notify_all();
  lock.unlock();
  current.end(reason);
}

// Returns false if the attachment is being stopped.
bool Attachment::attach_again() {
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, kAttachInterval, [this] { return stopping_.load(); })) {
    try {
      control_ = std::make_shared<ControlLink>(connect_to_engine(path_));
    } catch (const Error&) {
      continue;
    }
    // An engine that refuses leaves the connection open.
    control_->post(attach_request(), [](const proto::Event& event) {
      if (event.has_error() && event.error().kind() != proto::Error::DRAINING) throw to_error(event.error());
    });
    return true;
  }
  return false;
}

void Attachment::add_channel(ipc::Fd socket) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(channels_, [](const std::shared_ptr<Channel>& channel) {
    if (!channel->ended()) return false;
    channel->stop();
    return true;
  });
  channels_.push_back(std::make_shared<Channel>(std::move(socket), [this] { on_channel_ready(); }));
}

void Attachment::on_channel_ready() {
  std::unique_lock lock(mutex_);
  changed_.notify_all();
  const auto watchers = watchers_;
  lock.unlock();
  for (const auto& watcher : watchers) {
    if (const auto on_channel = watcher.lock()) (*on_channel)();
  }
}

void Attachment::stop() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
  control_->wake();
  lock.unlock();
  thread_.join();
  for (const std::shared_ptr<Channel>& channel : channels_) channel->stop();
}

}  // namespace ssl2::blocking
