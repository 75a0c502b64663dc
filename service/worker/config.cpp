#include "service/worker/config.h"

#include "service/failure.h"

namespace ssl2::worker {

const Config::Host& Config::for_name(std::string name) const {
  for (char& letter : name) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  const auto found = hosts.find(name);
  return found == hosts.end() ? base : found->second;
}

proto::TlsConfig parse_config(const std::string& encoded) {
  proto::TlsConfig config;
  if (!config.ParseFromString(encoded)) throw Failure(proto::Error::BAD_REQUEST, "the TLS configuration is malformed");
  return config;
}

tls::Session::Step advance_handshake(tls::Session& session, std::shared_ptr<const Config>& hosts, std::string& chosen,
                                     proto::HandshakeProgress& progress) {
  tls::Session::Step step = session.handshake(progress);
  if (step == tls::Session::Step::paused && hosts) {
    const std::shared_ptr<const Config> config = std::move(hosts);
    chosen = progress.hello().server_name();
    const Config::Host& host = config->for_name(chosen);
    proto::HandshakeAnswer answer;
    *answer.mutable_parameters() = host.parameters;
    try {
      session.answer(answer, host.context());
    } catch (const Failure& failure) {  // Its identity has been withdrawn.
      constexpr std::uint32_t kHandshakeFailure = 40;
      answer.set_alert(kHandshakeFailure);
      answer.set_reason(failure.error().text());
      session.answer(answer, nullptr);
    }
    progress.Clear();
    step = session.handshake(progress);
  }
  if (progress.has_verification()) progress.mutable_verification()->set_host(chosen);
  return step;
}

}  // namespace ssl2::worker
