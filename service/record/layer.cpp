#include "service/record/layer.h"

namespace ssl2::record {
namespace {

class Relay final : public Reader::Listener {
 public:
  Relay(Host& host, Writer& writer) : host_(host), writer_(writer) {}

  void on_ticket(ConstBytes message) override { host_.on_ticket(message); }
  void on_key_update_request() override { writer_.owe_key_update(); }

 private:
  Host& host_;
  Writer& writer_;
};

}  // namespace

Reader::Read Layer::read(Bytes& input, Bytes into, Host& host) {
  Relay relay(host, writer_);
  const Reader::Read read = reader_.read(input, into, relay);
  if (const std::optional<Fault>& fault = reader_.fault()) {
    if (!fault->received()) writer_.close(fault->alert, host);
    writer_.abandon();
  }
  return read;
}

bool Layer::update_key(bool ask_peer, Output& output) {
  if (ask_peer) reader_.expect_key_update();
  return writer_.update_key(ask_peer, output);
}

}  // namespace ssl2::record
