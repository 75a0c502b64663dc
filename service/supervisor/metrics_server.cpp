#include "service/supervisor/metrics_server.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "service/net/address.h"
#include "service/supervisor/listeners.h"

namespace ssl2::supervisor {
namespace {

// Without these limits, anyone who can reach the port could hold the supervisor's memory and descriptors.
constexpr std::size_t kMaxRequestBytes = 8192;
constexpr std::size_t kMaxExchanges = 32;
constexpr std::chrono::seconds kExchangeTime{15};

ipc::Fd listen_on(const proto::Address& address) {
  proto::Listen listen;
  *listen.mutable_address() = address;
  const int on = 1;
  proto::SocketOption& reuse = *listen.add_options();
  reuse.set_level(SOL_SOCKET);
  reuse.set_name(SO_REUSEADDR);
  reuse.set_value(&on, sizeof on);
  return open_listening_socket(listen);
}

}  // namespace

class MetricsServer::Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(MetricsServer& server, ipc::Fd socket)
      : server_(server),
        socket_(std::move(socket)),
        watch_(
            server.loop_, socket_.get(), [this] { read(); }, [this] { write(); }),
        deadline_(server.loop_) {
    deadline_.start(kExchangeTime, [this] { finish(); });
  }

  void start() { watch_.await_readable(); }

  void save(saved::Supervisor::Exchange& into, handover::Outgoing& descriptors) const {
    into.set_socket(descriptors.add(socket_.get()));
    into.set_request(request_);
    into.set_response(response_);
  }

  void restore(const saved::Supervisor::Exchange& from) {
    request_ = from.request();
    response_ = from.response();
    response_.empty() ? watch_.await_readable() : watch_.await_writable();
  }

 private:
  void read() {
    std::array<char, kMaxRequestBytes> bytes{};
    const ssize_t size = ::recv(socket_.get(), bytes.data(), kMaxRequestBytes - request_.size(), 0);
    if (size < 0 && errno == EAGAIN) return watch_.await_readable();
    if (size <= 0) return finish();
    request_.append(bytes.data(), static_cast<std::size_t>(size));
    if (request_.find("\n\r\n") != std::string::npos || request_.find("\n\n") != std::string::npos) return route();
    request_.size() < kMaxRequestBytes ? watch_.await_readable() : respond("431 Request Header Fields Too Large");
  }

  void route() {
    if (!request_.starts_with("GET ")) return respond("501 Not Implemented", "Only GET is served.\n");
    if (!request_.starts_with("GET /metrics ") && !request_.starts_with("GET /metrics?")) {
      return respond("404 Not Found", "The metrics are at /metrics.\n");
    }
    try {
      server_.source_([self = weak_from_this()](const std::string& text) {
        if (const auto exchange = self.lock()) exchange->respond("200 OK", text);
      });
    } catch (const std::exception&) {
      respond("503 Service Unavailable");
    }
  }

  void respond(const std::string& status, const std::string& body = {}) {
    response_ = "HTTP/1.1 " + status + "\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n" +
                "Content-Length: " + std::to_string(body.size()) + "\r\nConnection: close\r\n\r\n" + body;
    write();
  }

  void write() {
    const ssize_t sent = ::send(socket_.get(), response_.data(), response_.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return finish();
    if (sent > 0) response_.erase(0, static_cast<std::size_t>(sent));
    response_.empty() ? finish() : watch_.await_writable();
  }

  void finish() { server_.exchanges_.remove(shared_from_this()); }

  MetricsServer& server_;
  ipc::Fd socket_;
  io::Watch watch_;
  io::Timer deadline_;
  std::string request_;
  std::string response_;
};

MetricsServer::MetricsServer(io::Loop& loop, const proto::Address& address, Source source)
    : MetricsServer(loop, listen_on(address), std::move(source)) {}

MetricsServer::MetricsServer(io::Loop& loop, const saved::Supervisor& from, handover::Incoming& descriptors,
                             Source source)
    : MetricsServer(loop, descriptors.take(from.metrics_socket()), std::move(source)) {
  for (const saved::Supervisor::Exchange& each : from.exchanges()) {
    exchanges_.emplace_back(std::make_shared<Exchange>(*this, descriptors.take(each.socket())))->restore(each);
  }
}

MetricsServer::MetricsServer(io::Loop& loop, ipc::Fd socket, Source source)
    : loop_(loop),
      source_(std::move(source)),
      socket_(std::move(socket)),
      acceptor_(loop, socket_.get(), [this](ipc::Fd connection) { add(std::move(connection)); }) {}

void MetricsServer::save(saved::Supervisor& into, handover::Outgoing& descriptors) const {
  into.set_metrics_socket(descriptors.add(socket_.get()));
  for (const auto& exchange : exchanges_) exchange->save(*into.add_exchanges(), descriptors);
}

proto::Address MetricsServer::address() const { return net::local_address(socket_.get()); }

// At the limit the oldest connection is closed, so that idle connections cannot keep a scraper out.
void MetricsServer::add(ipc::Fd connection) {
  if (exchanges_.size() == kMaxExchanges) exchanges_.pop_front();
  exchanges_.emplace_back(std::make_shared<Exchange>(*this, std::move(connection)))->start();
}

}  // namespace ssl2::supervisor
