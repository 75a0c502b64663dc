#include "service/record/reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "service/record/aead.h"
#include "service/record/ticket.h"

namespace ssl2::record {
namespace {

// BoringSSL's bound. A record that is shorter than this and still too long is refused once it is opened.
constexpr std::size_t kMaxCiphertextBytes = kMaxPlaintextBytes + 320;
// Below this, a copy costs less than decrypting in two pieces.
constexpr std::size_t kMinDirectBytes = 1024;
constexpr std::size_t kAesBlockBytes = 16;

// clear() would keep the memory.
void release(std::vector<std::byte>& bytes) { bytes = std::vector<std::byte>(); }

std::size_t message_body_size(ConstBytes start) { return read_big_endian(start.subspan(1, 3)); }

}  // namespace

Reader::Read Reader::read(Bytes& input, Bytes into, Listener& listener) {
  std::size_t done = deliver_held(into);
  std::optional<Aead> aead;
  while (!ended_ && done < into.size()) {
    const Bytes record = next_record(input);
    if (record.empty()) break;
    if (!aead) aead.emplace(key_);
    if (const auto size = open_data_directly(*aead, record, into.subspan(done))) {
      done += *size;
    } else if (const auto content = open_in_place(*aead, record); content && admit(*content)) {
      if (content->type == ContentType::data) done += deliver(content->bytes, into.subspan(done));
      if (content->type == ContentType::alert) on_alert(content->bytes);
      if (content->type == ContentType::handshake) {
        aead.reset();  // The key may change.
        on_handshake(content->bytes, listener);
      }
    }
    release(partial_record_);
  }
  if (ended_) return {fault_ ? Status::failed : Status::close_notify, done};
  return {input.empty() && plaintext_.empty() ? Status::needs_input : Status::needs_room, done};
}

// Returns a whole record, in the input if it is all there. Otherwise it gathers the pieces, and returns nothing until
// the last has come.
Bytes Reader::next_record(Bytes& input) {
  const auto take = [&input](std::size_t size) { return std::exchange(input, input.subspan(size)).first(size); };
  if (partial_record_.empty() && input.size() >= record_size(input)) return ended_ ? Bytes() : take(record_size(input));
  while (!ended_) {
    const std::size_t size = record_size(partial_record_);
    if (ended_ || (input.empty() && partial_record_.size() < size)) break;
    if (partial_record_.size() == size) return partial_record_;
    const Bytes piece = take(std::min(input.size(), size - partial_record_.size()));
    partial_record_.reserve(size);
    partial_record_.insert(partial_record_.end(), piece.begin(), piece.end());
  }
  return {};
}

// How many bytes the record needs, as far as its start shows. A bad header fails at once, before the rest has come.
std::size_t Reader::record_size(ConstBytes start) {
  if (start.size() < kHeaderBytes) return kHeaderBytes;
  const std::size_t size = read_big_endian(start.subspan(3, 2));
  if (read_big_endian(start.subspan(1, 2)) != kRecordVersion) {
    fail(Alert::protocol_version, "a record has the wrong version");
  } else if (size > kMaxCiphertextBytes) {
    fail(Alert::record_overflow, "a record is too long");
  }
  return kHeaderBytes + size;
}

// The common case, without a copy: a sound, unpadded record of data. The last block, which holds the type in TLS 1.3,
// goes to the stack, since `into` cannot be trusted. Any other record is left as it was, for open_in_place().
// BoringSSL's fast ChaCha20-Poly1305 cannot open in two pieces.
std::optional<std::size_t> Reader::open_data_directly(const Aead& aead, Bytes record, Bytes into) {
  if (record.size() < kMinDirectBytes || static_cast<ContentType>(record[0]) != ContentType::data || peer_pads_ ||
      key_.suite.cipher == Cipher::chacha20_poly1305 || key_.exhausted() || !partial_message_.empty()) {
    return std::nullopt;
  }
  const std::size_t inner_size = aead.ciphertext_of(record).value_or(Bytes()).size();
  const std::size_t size = inner_size - (key_.is_tls13() ? sizeof(ContentType) : 0);
  if (size > std::min(into.size(), kMaxPlaintextBytes)) return std::nullopt;

  std::array<std::byte, kAesBlockBytes> last_block{};
  const Bytes head = into.first(size - size % kAesBlockBytes);
  const Bytes tail = Bytes(last_block).first(inner_size - head.size());
  if (!aead.open(record, head, tail)) return std::nullopt;
  if (key_.is_tls13() && static_cast<ContentType>(tail.back()) != ContentType::data) return std::nullopt;
  std::ranges::copy(tail.first(size - head.size()), into.subspan(head.size()).begin());
  ++key_.sequence;
  empty_records_ = warnings_ = key_updates_ = 0;
  return size;
}

std::optional<Reader::Content> Reader::open_in_place(const Aead& aead, Bytes record) {
  const auto type = static_cast<ContentType>(record[0]);
  const std::optional<Bytes> inner = aead.ciphertext_of(record);
  if (key_.exhausted()) {
    fail(Alert::internal_error, "the peer has used up its sequence numbers");
  } else if (!inner || !aead.open(record, *inner)) {
    fail(Alert::bad_record_mac, "a record is damaged or forged");
  } else if (inner->size() > kMaxPlaintextBytes + (key_.is_tls13() ? sizeof(ContentType) : 0)) {
    fail(Alert::record_overflow, "a record holds more than 16 KiB");
  } else if (key_.is_tls13() && type != ContentType::data) {
    fail(Alert::decode_error, "a record has the wrong outer type");
  } else {
    ++key_.sequence;
    return key_.is_tls13() ? remove_padding(*inner) : Content{type, *inner};
  }
  return std::nullopt;
}

std::optional<Reader::Content> Reader::remove_padding(ConstBytes inner) {
  const auto type = std::find_if(inner.rbegin(), inner.rend(), [](std::byte each) { return each != std::byte{0}; });
  if (type == inner.rend()) {
    fail(Alert::decrypt_error, "a record holds only padding");
    return std::nullopt;
  }
  peer_pads_ = peer_pads_ || type != inner.rbegin();
  return Content{static_cast<ContentType>(*type), ConstBytes(inner.begin(), std::prev(type.base()))};
}

// Whether a record of this type and size may come now.
bool Reader::admit(const Content& content) {
  if (content.bytes.empty() && ++empty_records_ > kMaxEmptyRecords) {
    fail(Alert::unexpected_message, "too many empty records came in a row");
  } else if (content.type == ContentType::alert) {
    return true;
  } else if (content.type != ContentType::handshake && !partial_message_.empty()) {
    fail(Alert::unexpected_message, "a record interrupts a handshake message");
  } else if (content.type != ContentType::handshake && content.type != ContentType::data) {
    fail(Alert::unexpected_message, "a record has an unexpected type");
  } else if (!content.bytes.empty()) {
    empty_records_ = warnings_ = 0;
  }
  return !ended_;
}

std::size_t Reader::deliver(ConstBytes data, Bytes into) {
  if (data.empty()) return 0;
  key_updates_ = 0;
  const std::size_t size = std::min(data.size(), into.size());
  std::memcpy(into.data(), data.data(), size);
  const ConstBytes rest = data.subspan(size);
  plaintext_.assign(rest.begin(), rest.end());
  return size;
}

std::size_t Reader::deliver_held(Bytes into) {
  const std::size_t size = std::min(plaintext_.size() - delivered_, into.size());
  if (size == 0) return 0;
  std::memcpy(into.data(), &plaintext_[delivered_], size);
  delivered_ += size;
  if (delivered_ == plaintext_.size()) {
    release(plaintext_);
    delivered_ = 0;
  }
  return size;
}

void Reader::on_alert(ConstBytes content) {
  if (content.size() != 2) return fail(Alert::decode_error, "an alert is malformed");
  const auto level = static_cast<AlertLevel>(content[0]);
  const auto alert = static_cast<Alert>(content[1]);
  if (level == AlertLevel::fatal) return fail(alert, nullptr);
  if (level != AlertLevel::warning) return fail(Alert::illegal_parameter, "an alert has an unknown level");
  if (alert == Alert::close_notify) return end();
  // TLS 1.3 has no warnings, but Java sends this one before it closes.
  if (key_.is_tls13() && alert != Alert::user_canceled) return fail(Alert::decode_error, "TLS 1.3 has no such warning");
  if (++warnings_ > kMaxWarnings) fail(Alert::unexpected_message, "too many warnings came in a row");
}

void Reader::on_handshake(ConstBytes content, Listener& listener) {
  if (!key_.is_tls13() && role_ == Role::server) return fail(Alert::no_renegotiation, "renegotiation is refused");
  partial_message_.insert(partial_message_.end(), content.begin(), content.end());
  ConstBytes rest = partial_message_;
  while (!ended_ && rest.size() >= kMessageHeaderBytes) {
    const std::size_t size = kMessageHeaderBytes + message_body_size(rest);
    if (size > rest.size()) {
      if (message_body_size(rest) > max_message_bytes()) fail(Alert::illegal_parameter, "a message is too long");
      break;
    }
    on_message(rest.first(size), size == rest.size(), listener);
    rest = rest.subspan(size);
  }
  if (rest.size() < partial_message_.size()) partial_message_ = std::vector(rest.begin(), rest.end());
}

void Reader::on_message(ConstBytes message, bool ends_record, Listener& listener) {
  const auto type = static_cast<MessageType>(message[0]);
  const ConstBytes body = message.subspan(kMessageHeaderBytes);
  if (!key_.is_tls13()) {
    if (type == MessageType::hello_request && body.empty()) {
      return fail(Alert::no_renegotiation, "renegotiation is refused");
    }
    return fail(Alert::decode_error, "only a request to renegotiate can follow the handshake");
  }
  if (type == MessageType::key_update) return on_key_update(body, ends_record, listener);
  if (type != MessageType::new_session_ticket || role_ == Role::server) {
    return fail(Alert::unexpected_message, "this message cannot follow the handshake");
  }
  if (const std::optional<Fault> fault = check_ticket(body)) return fail(fault->alert, fault->reason);
  listener.on_ticket(message);
}

void Reader::on_key_update(ConstBytes body, bool ends_record, Listener& listener) {
  if (expected_key_updates_ > 0) {
    --expected_key_updates_;
  } else if (++key_updates_ > kMaxKeyUpdates) {
    return fail(Alert::unexpected_message, "too many key updates came in a row");
  }
  if (body.size() != 1 || body[0] > std::byte{1}) return fail(Alert::decode_error, "a key update is malformed");
  if (!ends_record) return fail(Alert::unexpected_message, "a message follows a key update under the old key");
  key_ = key_.next();
  if (body[0] == std::byte{1}) listener.on_key_update_request();
}

// The bodies of a HelloRequest, a KeyUpdate and a NewSessionTicket.
std::size_t Reader::max_message_bytes() const {
  if (!key_.is_tls13()) return 0;
  return role_ == Role::server ? 1 : std::max<std::size_t>(kMaxPlaintextBytes, max_ticket_bytes_);
}

void Reader::fail(Alert alert, const char* reason) {
  fault_ = {alert, reason};
  end();
}

void Reader::end() {
  ended_ = true;
  key_ = {};
}

}  // namespace ssl2::record
