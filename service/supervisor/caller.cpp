#include "service/supervisor/caller.h"

#include "service/failure.h"

namespace ssl2::supervisor {
namespace {

// Without this limit a user who is not admitted could hold the engine's descriptors for ever.
constexpr std::chrono::seconds kAttachTime{30};
// A name is copied to every worker and into every status.
constexpr std::size_t kMaxNameBytes = 255;
constexpr std::size_t kPartBytes = ipc::kMaxEventBytes / 2;
// A caller that is not congested has room for this much, so an answer never costs it its link.
constexpr std::size_t kMaxAnswerBytes = io::Peer::kMaxUnsentBytes / 4 * 3;

}  // namespace

void Reply::send(proto::Event event, std::vector<ipc::Fd> fds) const {
  const std::shared_ptr<Caller> caller = caller_.lock();
  event.set_id(request_);
  if (caller && request_ != 0) caller->send(event, std::move(fds));
}

void Reply::fail(const proto::Error& error) const {
  proto::Event event;
  *event.mutable_error() = error;
  send(std::move(event));
}

void Reply::send_in_parts(const std::function<std::string(const Caller&)>& make) const {
  const std::shared_ptr<Caller> caller = caller_.lock();
  if (!caller || request_ == 0) return;
  if (caller->congested()) return fail(posix_error(EAGAIN, "earlier answers have not been read"));
  const std::string whole = make(*caller);
  if (whole.size() > kMaxAnswerBytes) return fail(posix_error(EMSGSIZE, "the answer is too long"));
  for (std::size_t at = 0; at <= whole.size(); at += kPartBytes) {
    proto::Event event;
    event.mutable_admin()->set_part(whole.substr(at, kPartBytes));
    event.mutable_admin()->set_more(at + kPartBytes <= whole.size());
    send(std::move(event));
  }
}

std::uint64_t Reply::caller_id() const {
  const std::shared_ptr<Caller> caller = caller_.lock();
  return caller ? caller->id() : 0;
}

Caller::Caller(io::Loop& loop, std::uint64_t id, Credentials credentials, io::Peer::Resumed link, OnRequest on_request,
               io::Callback on_end)
    : id_(id),
      credentials_(std::move(credentials)),
      on_request_(std::move(on_request)),
      peer_(
          loop, std::move(link), [this](ipc::Frame frame) { on_frame(std::move(frame)); }, std::move(on_end)),
      attach_deadline_(loop) {
  if (!credentials_.is_operator()) attach_deadline_.start(kAttachTime, [this] { drop(); });
}

std::string Caller::describe() const {
  return "VM " + std::to_string(id_) + " (" + attach_.name() + ", pid " + std::to_string(credentials_.pid) + ", user " +
         config::user_name(uid()) + ")";
}

void Caller::mark_attached(const proto::Attach& attach) {
  attached_ = true;
  attach_.set_oldest_protocol(attach.oldest_protocol());
  attach_.set_newest_protocol(attach.newest_protocol());
  attach_.set_release(attach.release().substr(0, kMaxNameBytes));
  attach_.set_name(attach.name().substr(0, kMaxNameBytes));
  if (attach.has_spare_address_space()) attach_.set_spare_address_space(attach.spare_address_space());
  attach_deadline_.cancel();
}

void Caller::on_frame(ipc::Frame frame) {
  proto::Request request;
  if (!request.ParseFromString(frame.payload)) return drop();
  const Reply reply(weak_from_this(), request.id());
  try {
    on_request_(*this, request, frame.fds, reply);
  } catch (const std::exception& error) {
    reply.fail(error_from(error));
  }
}

}  // namespace ssl2::supervisor
