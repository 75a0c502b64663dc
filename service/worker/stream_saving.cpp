// A channel's streams as messages, and back. Restoring one touches neither its socket nor the segment.

#include <algorithm>

#include "service/handover/state_transfer.h"
#include "service/worker/config_saving.h"
#include "service/worker/connection.h"
#include "service/worker/remote_handshake.h"
#include "service/worker/retained_handshakes.h"
#include "service/worker/ring_transport.h"

namespace ssl2::worker {
namespace {

void save_ring(const shm::RingReader& ring, saved::RingReader& into) {
  into.set_consumed(ring.cursors().consumed);
  into.set_released(ring.cursors().released);
}

void restore_ring(shm::RingReader& ring, const saved::RingReader& from) {
  ring.resume_at({from.consumed(), from.released()});
}

void save_ring(const shm::RingWriter& ring, saved::RingWriter& into) {
  const shm::RingWriter::Cursors cursors = ring.cursors();
  if (cursors.block) {
    into.set_size_class(cursors.block->size_class);
    into.set_block(cursors.block->index);
  }
  into.set_outgrown(cursors.outgrown);
  into.set_block_start(cursors.block_start);
  into.set_written(cursors.written);
  into.set_published(cursors.published);
  into.set_consumed(cursors.consumed);
}

void restore_ring(shm::RingWriter& ring, const saved::RingWriter& from) {
  std::optional<shm::BlockId> block;
  if (from.has_size_class()) block = {from.size_class(), from.block()};
  ring.resume_at({block, from.outgrown(), from.block_start(), from.written(), from.published(), from.consumed()});
}

template <typename Saved, typename Values>
Saved place_in(const Values& values, typename Values::value_type value) {
  return static_cast<Saved>(std::ranges::find(values, value) - values.begin());
}

}  // namespace

void Meter::save(saved::Meter& into) const {
  into.set_opened(handover::save_time(opened_));
  into.set_listener(tally_->first);
  if (version_ == 0) into.set_handshake_started(handover::save_time(handshake_started_));
  into.set_bytes_sent(bytes_sent_);
  into.set_bytes_received(bytes_received_);
  into.set_version(version_);
  into.set_cipher(cipher_);
  if (!server_name_.empty()) into.set_server_name(server_name_);
  if (!alpn_.empty()) into.set_alpn(alpn_);
}

void Meter::restore(const saved::Meter& from) {
  count_under(from.listener());
  counters().set_connections_opened(counters().connections_opened() - 1);  // The old worker counted it.
  handshake_started_ = handover::restore_time(from.handshake_started());
  opened_ = handover::restore_time(from.opened());
  bytes_sent_ = from.bytes_sent();
  bytes_received_ = from.bytes_received();
  version_ = from.version();
  cipher_ = from.cipher();
  server_name_ = from.server_name();
  alpn_ = from.alpn();
}

void Wire::save(saved::Wire& into) const {
  if (!input_.empty()) into.set_input(input_.data(), input_.size());
  if (!unsent_.empty()) into.set_unsent(unsent_.data(), unsent_.size());
  into.set_bytes_written(bytes_written_);
  if (input_end_) into.set_input_end(*input_end_);
  into.set_output_error(output_error_);
}

void Wire::restore(const saved::Wire& from) {
  unread(from.input());
  const std::span<const std::byte> unsent = std::as_bytes(std::span(from.unsent()));
  unsent_.assign(unsent.begin(), unsent.end());
  bytes_written_ = from.bytes_written();
  if (from.has_input_end()) input_end_ = from.input_end();
  output_error_ = from.output_error();
}

void Sender::save(saved::Sender& into) const {
  save_ring(ring_, *into.mutable_ring());
  into.set_released(released_);
  if (end_) into.set_end(*end_);
  if (failure_) *into.mutable_failure() = *failure_;
}

void Sender::restore(const saved::Sender& from) {
  restore_ring(ring_, from.ring());
  released_ = from.released();
  if (from.has_end()) end_ = from.end();
  if (from.has_failure()) failure_ = from.failure();
}

void Receiver::save(saved::Receiver& into) const {
  save_ring(ring_, *into.mutable_ring());
  into.set_needs_input(needs_input_);
  into.set_ended(end_.has_value());
  if (end_ && end_->error) *into.mutable_error() = *end_->error;
}

void Receiver::restore(const saved::Receiver& from) {
  restore_ring(ring_, from.ring());
  needs_input_ = from.needs_input();
  if (from.ended()) end_ = from.has_error() ? End{from.error()} : End{};
}

void RingTransport::save(saved::RingTransport& into) const {
  into.set_handle(number_of(handle_));
  if (input_) save_ring(*input_, *into.mutable_input());
  if (output_) save_ring(*output_, *into.mutable_output());
  if (input_end_) into.set_input_end(*input_end_);
  into.set_close_request(close_request_);
  into.set_output_ended(output_ended_);
  into.set_released(released_);
}

RingTransport::RingTransport(StreamHost& host, const saved::RingTransport& from)
    : host_(host),
      handle_(Handle{from.handle()}),
      close_request_(from.close_request()),
      output_ended_(from.output_ended()),
      released_(from.released()) {
  if (from.has_input()) restore_ring(input_.emplace(host.endpoint(), slot_of(handle_)), from.input());
  if (from.has_output()) restore_ring(output_.emplace(host.endpoint(), slot_of(handle_)), from.output());
  if (from.has_input_end()) input_end_ = from.input_end();
}

void Connection::save(saved::Connection& into, ConfigSaver& configs) const {
  into.set_handle(number_of(handle_));
  save_state(into);
  if (!is_handshaking()) into.set_config(configs.add(config_));
  into.set_data_end(data_end_);
  into.set_output(place_in<saved::Connection::Output>(kSavedOutputs, output_));
  into.set_input(place_in<saved::Connection::Input>(kSavedInputs, input_));
  into.set_heavy(weight_ == Weight::heavy);
  meter_.save(*into.mutable_meter());
  wire_.save(*into.mutable_wire());
  sender_.save(*into.mutable_sender());
  receiver_.save(*into.mutable_receiver());
  if (session_ && session_->is_established()) session_->save(*into.mutable_session());
}

void Connection::save_state(saved::Connection& into) const {
  if (remote_) throw std::runtime_error("a handshake from before the last upgrade is still in progress");
  if (is<AfterPlain>()) into.set_state(saved::Connection::AFTER_PLAIN);
  if (is<Paused>()) into.set_state(saved::Connection::PAUSED);
  if (is<Established>()) into.set_state(saved::Connection::ESTABLISHED);
  if (is<Failed>()) into.set_state(saved::Connection::FAILED);
  if (const auto* reading = std::get_if<ReadingPlain>(&state_)) {
    into.set_state(saved::Connection::READING_PLAIN);
    into.set_request(reading->request);
  }
  if (const auto* handshaking = std::get_if<Handshaking>(&state_)) {
    into.set_state(saved::Connection::HANDSHAKING);
    into.set_request(handshaking->request);
    into.set_time(handover::save_time(handshaking->deadline));
  }
  if (const auto* closing = std::get_if<Closing>(&state_)) {
    into.set_state(saved::Connection::CLOSING);
    into.set_request(closing->request);
    into.set_time(handover::save_time(closing->progressed));
    into.set_delivered(closing->delivered);
  }
}

void Connection::restore(const saved::Connection& from, const ConfigRestorer& configs,
                         const std::shared_ptr<HandshakeLink>& handshakes) {
  config_ = configs.config(from.config());
  data_end_ = from.data_end();
  output_ = kSavedOutputs.at(from.output());
  input_ = kSavedInputs.at(from.input());
  weight_ = from.heavy() ? Weight::heavy : Weight::light;
  meter_.restore(from.meter());
  wire_.restore(from.wire());
  sender_.restore(from.sender());
  receiver_.restore(from.receiver());
  if (from.has_session()) session_.emplace(from.session(), static_cast<tls::SessionHost&>(*this));
  restore_state(from);
  if (is_handshaking()) remote_ = std::make_unique<RemoteHandshake>(handshakes, handle_);
}

void Connection::restore_state(const saved::Connection& from) {
  const Clock::time_point time = handover::restore_time(from.time());
  switch (from.state()) {
    case saved::Connection::UNTOUCHED:
      break;
    case saved::Connection::READING_PLAIN:
      state_ = ReadingPlain{from.request()};
      break;
    case saved::Connection::AFTER_PLAIN:
      state_ = AfterPlain{};
      break;
    case saved::Connection::HANDSHAKING:
      return run_handshake_for(from.request(), time);
    case saved::Connection::PAUSED:
      state_ = Paused{};
      break;
    case saved::Connection::ESTABLISHED:
      state_ = Established{};
      break;
    case saved::Connection::FAILED:
      state_ = Failed{};
      break;
    case saved::Connection::CLOSING:
      state_ = Closing{from.request(), std::make_unique<io::Timer>(host_.loop()), from.delivered(), time};
      return check_progress_in(kShortestCheckInterval);
    default:
      throw std::runtime_error("a connection is in an unknown state");
  }
}

void Connection::move_handshake_to(RetainedHandshakes& retained) {
  auto* handshaking = std::get_if<Handshaking>(&state_);
  retained.add(handle_, std::move(*session_), std::move(config_), handshaking == nullptr ? "" : handshaking->host);
}

}  // namespace ssl2::worker
