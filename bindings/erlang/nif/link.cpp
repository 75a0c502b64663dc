#include "bindings/erlang/nif/link.h"

#include <sys/socket.h>

namespace ssl2::nif {
namespace {

Term frame_term(Env env, ipc::Frame frame) {
  Term payload = 0;
  std::ranges::copy(std::as_bytes(std::span(frame.payload)), new_binary(env, frame.payload.size(), payload).begin());
  std::vector<Term> fds;
  fds.reserve(frame.fds.size());
  for (ipc::Fd& fd : frame.fds) fds.push_back(Resource<Descriptor>::make(std::move(fd)).term(env));
  return enif_make_tuple2(env, payload, enif_make_list_from_array(env, fds.data(), static_cast<unsigned>(fds.size())));
}

}  // namespace

Term Descriptor::option(Env env, bool set, int level, int name, Bytes value) const {
  std::vector<std::byte> bytes(value.begin(), value.end());
  auto size = static_cast<socklen_t>(bytes.size());
  const int result =
      set ? ::setsockopt(fd_, level, name, bytes.data(), size) : ::getsockopt(fd_, level, name, bytes.data(), &size);
  if (result != 0) ipc::throw_errno("a socket option");
  bytes.resize(std::min<std::size_t>(size, bytes.size()));
  Term term = 0;
  std::ranges::copy(bytes, new_binary(env, bytes.size(), term).begin());
  return term;
}

void Link::start(Env env) {
  const std::scoped_lock lock(mutex_);
  owner_ = self(env);
  enif_monitor_process(env, this, &owner_, nullptr);
  await(env, ERL_NIF_SELECT_READ);
}

void Link::await(Env env, ErlNifSelectFlags direction) {
  enif_select(env, link_->fd(), direction, this, &owner_, enif_make_resource(env, this));
}

void Link::send(Env env, Bytes payload, std::vector<ipc::Fd> fds) {
  const std::scoped_lock lock(mutex_);
  if (closing_) return;
  const bool was_blocked = link_->unsent_bytes() > 0;
  link_->queue({reinterpret_cast<const char*>(payload.data()), payload.size()}, std::move(fds));
  if (!was_blocked && !link_->flush()) await(env, ERL_NIF_SELECT_WRITE);
}

Term Link::service(Env env) {
  const std::scoped_lock lock(mutex_);
  std::vector<Term> frames;
  if (!closing_) {
    if (!link_->flush()) await(env, ERL_NIF_SELECT_WRITE);
    link_->fill();
    while (std::optional<ipc::Frame> frame = link_->next()) frames.push_back(frame_term(env, std::move(*frame)));
  }
  const bool open = !closing_ && !link_->ended();
  if (open) await(env, ERL_NIF_SELECT_READ);
  return enif_make_tuple2(env, open ? atoms.open : atoms.closed,
                          enif_make_list_from_array(env, frames.data(), static_cast<unsigned>(frames.size())));
}

void Link::close(Env env) {
  int fd = -1;
  {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(closing_, true)) return;
    fd = link_->fd();
  }
  ::shutdown(fd, SHUT_RDWR);
  enif_select(env, fd, ERL_NIF_SELECT_STOP, this, nullptr, atoms.undefined);
}

void Link::stopped(Env /*env*/, void* object, ErlNifEvent /*event*/, int /*is_direct_call*/) {
  auto& link = *static_cast<Link*>(object);
  const std::scoped_lock lock(link.mutex_);
  link.link_.reset();
}

}  // namespace ssl2::nif
