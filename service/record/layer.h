#pragma once

#include "service/record/reader.h"
#include "service/record/writer.h"

namespace ssl2::record {

// Everything outside a record layer.
class Host : public Output {
 public:
  // A whole, well-formed NewSessionTicket, with its header.
  virtual void on_ticket(ConstBytes message) = 0;

 protected:
  ~Host() = default;
};

// The record layer of an established connection, for TLS 1.2 and 1.3. It is a plain value that refers to nothing
// outside itself. Only one copy may go on writing, or nonces would repeat.
class Layer {
 public:
  Layer(Reader reader, const Writer& writer) : reader_(std::move(reader)), writer_(writer) {}

  void save(saved::Session& session) const {
    reader_.save(session);
    writer_.save(session);
  }
  // Throws std::exception if the message is malformed.
  static Layer restore(const saved::Session& session) { return {Reader::restore(session), Writer::restore(session)}; }

  // As Reader::read(). A fault of the peer's is answered with an alert, and any fault ends both directions.
  Reader::Read read(Bytes& input, Bytes into, Host& host);
  // As in Writer.
  [[nodiscard]] bool write(ConstBytes plaintext, Output& output) { return writer_.write(plaintext, output); }
  [[nodiscard]] bool update_key(bool ask_peer, Output& output);
  // Reading can go on afterwards. Later calls do nothing.
  void send_close_notify(Output& output) { writer_.close(Alert::close_notify, output); }

  [[nodiscard]] const std::optional<Fault>& fault() const { return reader_.fault(); }
  [[nodiscard]] std::size_t held_bytes() const { return reader_.held_bytes(); }

 private:
  Reader reader_;
  Writer writer_;
};

}  // namespace ssl2::record
