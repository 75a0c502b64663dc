#include "service/record/writer.h"

#include <algorithm>

#include "service/record/aead.h"

namespace ssl2::record {

// Keys change between records, and records are not cut short for it: a tiny limit must not multiply the work.
bool Writer::write(ConstBytes plaintext, Output& output) {
  while (!closed_ && !plaintext.empty()) {
    if (needs_new_key() && !update_key(false, output)) break;
    const Aead aead(key_);
    do {
      const ConstBytes content = plaintext.first(std::min<std::size_t>(plaintext.size(), limits_.fragment_bytes));
      seal(aead, ContentType::data, content, output);
      bytes_under_key_ += content.size();
      plaintext = plaintext.subspan(content.size());
    } while (!closed_ && !plaintext.empty() && !needs_new_key());
  }
  return !closed_;
}

bool Writer::update_key(bool ask_peer, Output& output) {
  if (closed_) return false;
  const std::array message{static_cast<std::byte>(MessageType::key_update), std::byte{0}, std::byte{0}, std::byte{1},
                           static_cast<std::byte>(ask_peer)};
  seal(Aead(key_), ContentType::handshake, message, output);
  if (closed_) return false;
  key_ = key_.next();
  bytes_under_key_ = 0;
  // An update that asks for one in return is no answer (RFC 8446, section 4.6.3).
  if (!ask_peer) owes_update_ = false;
  return true;
}

void Writer::close(Alert alert, Output& output) {
  if (closed_) return;
  const AlertLevel level = alert == Alert::close_notify ? AlertLevel::warning : AlertLevel::fatal;
  const std::array content{static_cast<std::byte>(level), static_cast<std::byte>(alert)};
  seal(Aead(key_), ContentType::alert, content, output);
  abandon();
}

void Writer::abandon() {
  closed_ = true;
  key_ = {};
}

bool Writer::needs_new_key() const {
  return key_.is_tls13() &&
         (owes_update_ || bytes_under_key_ >= limits_.bytes_per_key || key_.sequence >= kMaxRecordsPerKey);
}

void Writer::seal(const Aead& aead, ContentType type, ConstBytes content, Output& output) {
  if (key_.exhausted()) return abandon();
  aead.seal(type, content, output.append_ciphertext(aead.sealed_size(content.size())));
  ++key_.sequence;
}

}  // namespace ssl2::record
