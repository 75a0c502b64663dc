#include "service/worker/stream.h"

namespace ssl2::worker {

void StreamHost::reply(RequestId id, proto::Event event) {
  if (id == 0) return;
  event.set_id(id);
  send(event);
}

void StreamHost::refuse(RequestId id, const proto::Error& error) {
  proto::Event event;
  *event.mutable_error() = error;
  reply(id, std::move(event));
}

proto::Event read_ended(Handle handle, shm::Position position, const std::optional<proto::Error>& error) {
  proto::Event event;
  event.mutable_read_ended()->set_handle(number_of(handle));
  event.mutable_read_ended()->set_position(position);
  if (error) *event.mutable_read_ended()->mutable_error() = *error;
  return event;
}

proto::Event write_failed(Handle handle, const proto::Error& error) {
  proto::Event event;
  event.mutable_write_failed()->set_handle(number_of(handle));
  *event.mutable_write_failed()->mutable_error() = error;
  return event;
}

}  // namespace ssl2::worker
