// The record layer as a message, and back.

#include <algorithm>
#include <set>
#include <stdexcept>

#include "service/handover/state.pb.h"
#include "service/record/layer.h"

namespace ssl2::record {
namespace {

// In the order of saved::Session::Cipher.
constexpr std::array kSavedCiphers{Cipher::aes128_gcm, Cipher::aes256_gcm, Cipher::chacha20_poly1305};

// In place, so that no copy of a secret is left behind.
void join(std::initializer_list<ConstBytes> parts, std::string& into) {
  std::size_t size = 0;
  for (const ConstBytes part : parts) size += part.size();
  into.reserve(size);
  for (const ConstBytes part : parts) into.append(reinterpret_cast<const char*>(part.data()), part.size());
}

void split(const std::string& joined, std::initializer_list<Bytes> parts) {
  ConstBytes rest = std::as_bytes(std::span(joined));
  for (const Bytes part : parts) {
    if (rest.size() < part.size()) throw std::runtime_error("a saved key is too short");
    std::ranges::copy(std::exchange(rest, rest.subspan(part.size())).first(part.size()), part.begin());
  }
}

std::vector<std::byte> restore_bytes(const std::string& saved) {
  const ConstBytes bytes = std::as_bytes(std::span(saved));
  return {bytes.begin(), bytes.end()};
}

Suite restore_suite(const saved::Session& session) {
  return {session.is_tls13() ? Version::tls13 : Version::tls12, kSavedCiphers.at(session.cipher())};
}

template <typename Half>
void save_key(const TrafficKey& key, Half& into) {
  join({key.secret, key.key, key.iv}, *into.mutable_key());
  into.set_sequence(key.sequence);
}

template <typename Half>
TrafficKey restore_key(const saved::Session& session, const Half& half) {
  TrafficKey key;
  key.suite = restore_suite(session);
  key.sequence = half.sequence();
  split(half.key(), {key.secret, key.key, key.iv});
  return key;
}

// A Fault's reason normally points to a string literal, so a restored one needs a copy that is never freed. There are
// only a few dozen reasons.
const char* lasting_copy(const std::string& reason) {
  static std::set<std::string> reasons;
  return reasons.insert(reason).first->c_str();
}

}  // namespace

void Exporter::save(saved::Session& into) const {
  into.set_is_tls13(suite.version == Version::tls13);
  into.set_cipher(
      static_cast<saved::Session::Cipher>(std::ranges::find(kSavedCiphers, suite.cipher) - kSavedCiphers.begin()));
  join({secret, client_random, server_random}, *into.mutable_exporter());
}

Exporter Exporter::restore(const saved::Session& session) {
  Exporter exporter;
  exporter.suite = restore_suite(session);
  split(session.exporter(), {exporter.secret, exporter.client_random, exporter.server_random});
  return exporter;
}

void Reader::save(saved::Session& session) const {
  saved::RecordReader& into = *session.mutable_reader();
  save_key(key_, into);
  if (!partial_record_.empty()) join({partial_record_}, *into.mutable_partial_record());
  if (!partial_message_.empty()) join({partial_message_}, *into.mutable_partial_message());
  if (!plaintext_.empty()) join({ConstBytes(plaintext_).subspan(delivered_)}, *into.mutable_plaintext());
  if (fault_) into.set_alert(static_cast<std::uint32_t>(fault_->alert));
  if (fault_ && !fault_->received()) into.set_reason(fault_->reason);
  into.set_max_ticket_bytes(max_ticket_bytes_);
  into.set_expected_key_updates(expected_key_updates_);
  into.set_empty_records(empty_records_);
  into.set_key_updates(key_updates_);
  into.set_warnings(warnings_);
  into.set_peer_pads(peer_pads_);
  into.set_ended(ended_);
}

Reader Reader::restore(const saved::Session& session) {
  const saved::RecordReader& from = session.reader();
  Reader reader(restore_key(session, from), session.is_server() ? Role::server : Role::client, from.max_ticket_bytes());
  reader.partial_record_ = restore_bytes(from.partial_record());
  reader.partial_message_ = restore_bytes(from.partial_message());
  reader.plaintext_ = restore_bytes(from.plaintext());
  if (from.has_alert()) {
    reader.fault_ = {static_cast<Alert>(from.alert()), from.has_reason() ? lasting_copy(from.reason()) : nullptr};
  }
  reader.expected_key_updates_ = from.expected_key_updates();
  reader.empty_records_ = static_cast<std::uint8_t>(from.empty_records());
  reader.key_updates_ = static_cast<std::uint8_t>(from.key_updates());
  reader.warnings_ = static_cast<std::uint8_t>(from.warnings());
  reader.peer_pads_ = from.peer_pads();
  reader.ended_ = from.ended();
  return reader;
}

void Writer::save(saved::Session& session) const {
  saved::RecordWriter& into = *session.mutable_writer();
  save_key(key_, into);
  into.set_bytes_per_key(limits_.bytes_per_key);
  into.set_fragment_bytes(limits_.fragment_bytes);
  into.set_bytes_under_key(bytes_under_key_);
  into.set_owes_update(owes_update_);
  into.set_closed(closed_);
}

Writer Writer::restore(const saved::Session& session) {
  const saved::RecordWriter& from = session.writer();
  Writer writer(restore_key(session, from), {from.bytes_per_key(), static_cast<std::uint16_t>(from.fragment_bytes())});
  writer.bytes_under_key_ = from.bytes_under_key();
  writer.owes_update_ = from.owes_update();
  writer.closed_ = from.closed();
  return writer;
}

void wipe(saved::Session& session) {
  for (std::string* secret :
       {session.mutable_reader()->mutable_key(), session.mutable_writer()->mutable_key(), session.mutable_exporter()}) {
    wipe(std::as_writable_bytes(std::span(*secret)));
  }
}

}  // namespace ssl2::record
