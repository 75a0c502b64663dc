#pragma once

#include <optional>
#include <vector>

#include "service/record/keys.h"

namespace ssl2::record {

class Aead;

// The receiving half of an established connection. It refuses what BoringSSL's own record layer refuses, with the same
// alerts. Between records it holds nothing on the heap.
class Reader {
 public:
  // Without these limits a peer could keep us busy and never deliver a byte.
  static constexpr std::uint8_t kMaxEmptyRecords = 32;
  static constexpr std::uint8_t kMaxKeyUpdates = 32;
  static constexpr std::uint8_t kMaxWarnings = 4;

  // What a peer can ask for after the handshake.
  class Listener {
   public:
    // A whole, well-formed NewSessionTicket, with its header.
    virtual void on_ticket(ConstBytes message) = 0;
    virtual void on_key_update_request() = 0;

   protected:
    ~Listener() = default;
  };

  enum class Status : std::uint8_t { needs_room, needs_input, close_notify, failed };
  struct Read {
    Status status;
    std::size_t bytes;  // They come before whatever the status reports.
  };

  // `max_ticket_bytes` bounds a message that a TLS 1.3 server spreads over several records.
  Reader(const TrafficKey& key, Role role, std::uint32_t max_ticket_bytes)
      : key_(key), max_ticket_bytes_(max_ticket_bytes), role_(role) {}

  void save(saved::Session& session) const;
  static Reader restore(const saved::Session& session);

  // Opens records, which may be split anywhere, until `input` is used up or `into` is full.
  // `input` is advanced and may be overwritten; no other process may be able to write it.
  // `into` may be shared, as it is never read. Only the bytes that are reported are authentic.
  Read read(Bytes& input, Bytes into, Listener& listener);

  // We have asked the peer for a key update, so one more does not count towards kMaxKeyUpdates.
  void expect_key_update() { ++expected_key_updates_; }

  // Why it failed.
  [[nodiscard]] const std::optional<Fault>& fault() const { return fault_; }
  // Plaintext or ciphertext that it has taken and not yet delivered.
  [[nodiscard]] std::size_t held_bytes() const { return partial_record_.size() + plaintext_.size() - delivered_; }

 private:
  struct Content {
    ContentType type;
    ConstBytes bytes;
  };

  Bytes next_record(Bytes& input);
  std::size_t record_size(ConstBytes start);
  std::optional<std::size_t> open_data_directly(const Aead& aead, Bytes record, Bytes into);
  std::optional<Content> open_in_place(const Aead& aead, Bytes record);
  std::optional<Content> remove_padding(ConstBytes inner);
  bool admit(const Content& content);
  std::size_t deliver(ConstBytes data, Bytes into);
  std::size_t deliver_held(Bytes into);

  void on_alert(ConstBytes content);
  void on_handshake(ConstBytes content, Listener& listener);
  void on_message(ConstBytes message, bool ends_record, Listener& listener);
  void on_key_update(ConstBytes body, bool ends_record, Listener& listener);
  [[nodiscard]] std::size_t max_message_bytes() const;

  void fail(Alert alert, const char* reason);
  void end();

  TrafficKey key_;
  std::vector<std::byte> partial_record_;
  std::vector<std::byte> partial_message_;
  std::vector<std::byte> plaintext_;  // The part of a record that found no room.
  std::optional<Fault> fault_;
  std::uint32_t max_ticket_bytes_;
  std::uint32_t expected_key_updates_ = 0;
  std::uint16_t delivered_ = 0;  // Of `plaintext_`.
  Role role_;
  std::uint8_t empty_records_ = 0;
  std::uint8_t key_updates_ = 0;
  std::uint8_t warnings_ = 0;
  bool peer_pads_ = false;
  bool ended_ = false;
};

}  // namespace ssl2::record
