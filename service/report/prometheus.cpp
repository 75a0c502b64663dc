#include "service/report/prometheus.h"

#include <algorithm>
#include <functional>

#include "service/net/address.h"
#include "service/printable.h"

namespace ssl2::report {
namespace {

std::string label(std::string_view name, std::string_view value) {
  std::string text = std::string(name) + "=\"";
  for (const char c : printable(value)) {
    if (c == '\\' || c == '"') text += '\\';
    text += c;
  }
  return text + '"';
}

std::string labels(const proto::UserStatus& user) { return label("user", user.user()); }
std::string labels(const proto::WorkerStatus& worker) { return label("pid", std::to_string(worker.pid())); }
std::string labels(const proto::VmStatus& vm) {
  return label("vm", std::to_string(vm.id())) + "," + label("name", vm.name()) + "," + label("user", vm.user());
}
std::string labels(const proto::ListenerStatus& listener) {
  return label("address", net::to_string(listener.address())) + "," + label("user", listener.user());
}

class Writer {
 public:
  // As the convention has it, a name that ends in _total is a counter.
  void start(const std::string& name, const std::string& help) {
    name_ = "ssl2_" + name;
    text_ += "# HELP " + name_ + " " + help + "\n";
    text_ += "# TYPE " + name_ + (name.ends_with("_total") ? " counter\n" : " gauge\n");
  }

  void sample(const std::string& labels, std::uint64_t value) {
    text_ += name_ + (labels.empty() ? "" : "{" + labels + "}") + " " + std::to_string(value) + "\n";
  }

  template <typename Rows, typename Value>
  void family(const std::string& name, const std::string& help, const Rows& rows, Value value) {
    start(name, help);
    for (const auto& row : rows) sample(labels(row), std::invoke(value, row));
  }

  std::string take() { return std::move(text_); }

 private:
  std::string name_;
  std::string text_;
};

template <typename Rows>
void write_failures(Writer& out, const std::string& prefix, const Rows& rows) {
  out.start(prefix + "handshake_failures_total", "Handshakes that failed, by cause.");
  for (const auto& row : rows) {
    for (const proto::HandshakeFailures& failures : row.counters().handshake_failures()) {
      out.sample(labels(row) + "," + label("cause", failures.cause()), failures.count());
    }
  }
}

template <typename Rows>
void write_usage(Writer& out, const std::string& prefix, const Rows& rows) {
  using proto::Counters, proto::Holdings;
  const auto counter = [&](const char* name, const char* help, std::uint64_t (Counters::*field)() const) {
    out.family(prefix + name, help, rows, [&](const auto& row) { return (row.counters().*field)(); });
  };
  const auto gauge = [&](const char* name, const char* help, std::uint64_t (Holdings::*field)() const) {
    out.family(prefix + name, help, rows, [&](const auto& row) { return (row.holdings().*field)(); });
  };
  gauge("connections", "Open connections.", &Holdings::connections);
  gauge("tls_configurations", "Compiled TLS configurations.", &Holdings::tls_configurations);
  gauge("ring_bytes", "Resident shared memory.", &Holdings::ring_bytes);
  counter("connections_opened_total", "Connections opened.", &Counters::connections_opened);
  counter("handshakes_total", "Handshakes completed.", &Counters::handshakes);
  counter("resumed_handshakes_total", "Handshakes that resumed a session.", &Counters::resumed_handshakes);
  counter("sent_bytes_total", "Plaintext sent.", &Counters::bytes_sent);
  counter("received_bytes_total", "Plaintext received.", &Counters::bytes_received);
  write_failures(out, prefix, rows);
}

void write_engine(Writer& out, const proto::Status& status) {
  out.start("build_info", "The supervisor's release.");
  out.sample(label("release", status.release()), 1);
  out.start("uptime_seconds", "Time since the engine started.");
  out.sample({}, status.uptime_ms() / 1000);
  out.start("worker_deaths_total", "Workers that ended unasked.");
  out.sample({}, status.worker_deaths());
  out.start("workers", "Workers, by state.");
  for (const char* state : {"serving", "draining", "unresponsive"}) {
    const auto count = std::ranges::count(status.workers(), state, &proto::WorkerStatus::state);
    out.sample(label("state", state), static_cast<std::uint64_t>(count));
  }
}

}  // namespace

std::string prometheus_text(const proto::Status& status) {
  Writer out;
  write_engine(out, status);
  out.family("vms", "Attached VMs.", status.users(), &proto::UserStatus::vms);
  out.family("listeners", "Listeners held.", status.users(), &proto::UserStatus::listeners);
  out.family("charged_bytes", "What counts against the memory quota.", status.users(),
             &proto::UserStatus::charged_bytes);
  write_usage(out, "", status.users());
  write_usage(out, "vm_", status.vms());
  write_usage(out, "worker_", status.workers());
  out.family("worker_resident_bytes", "Resident memory.", status.workers(), &proto::WorkerStatus::resident_bytes);
  out.family("listener_backlog", "Connections waiting to be accepted.", status.listeners(),
             &proto::ListenerStatus::waiting);
  return out.take();
}

}  // namespace ssl2::report
