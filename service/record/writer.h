#pragma once

#include "service/record/keys.h"

namespace ssl2::record {

class Aead;

// Where sealed records go.
class Output {
 public:
  // Adds this many bytes to the ciphertext, and returns them to be filled. No other process may be able to write them.
  virtual Bytes append_ciphertext(std::size_t size) = 0;

 protected:
  ~Output() = default;
};

// The sending half of an established connection.
class Writer {
 public:
  // AES-GCM keeps its safety margin for 2^24.5 full records under one key.
  static constexpr std::uint64_t kMaxRecordsPerKey = std::uint64_t{1} << 23U;

  struct Limits {
    std::uint64_t bytes_per_key = UINT64_MAX;  // TLS 1.3 only.
    std::uint16_t fragment_bytes = kMaxPlaintextBytes;
  };

  Writer(const TrafficKey& key, Limits limits) : key_(key), limits_(limits) {}

  void save(saved::Session& session) const;
  static Writer restore(const saved::Session& session);

  // Seals all of `plaintext`, which another process may be changing. Returns false if the writer is or becomes closed.
  [[nodiscard]] bool write(ConstBytes plaintext, Output& output);
  // TLS 1.3 only. Returns false if the writer is closed.
  [[nodiscard]] bool update_key(bool ask_peer, Output& output);
  // The update goes out in front of the next data, so a peer that asks and never reads makes nothing pile up.
  void owe_key_update() { owes_update_ = true; }
  // Sends close_notify, or any other alert as a fatal one. Does nothing if the writer is closed.
  void close(Alert alert, Output& output);
  // Closes the writer without sending an alert.
  void abandon();

  [[nodiscard]] bool closed() const { return closed_; }

 private:
  [[nodiscard]] bool needs_new_key() const;
  void seal(const Aead& aead, ContentType type, ConstBytes content, Output& output);

  TrafficKey key_;
  Limits limits_;
  std::uint64_t bytes_under_key_ = 0;
  bool owes_update_ = false;
  bool closed_ = false;
};

}  // namespace ssl2::record
