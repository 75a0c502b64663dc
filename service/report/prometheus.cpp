#include "service/report/prometheus.h"

#include <algorithm>
#include <functional>
#include <set>

#include "service/net/address.h"
#include "service/printable.h"
#include "service/report/names.h"
#include "service/report/sums.h"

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
  return label("address", net::to_string(listener.address())) + "," + label("user", listener.user()) + "," +
         label("listener", std::to_string(listener.id()));
}
std::string labels(const proto::CertificateStatus& status) {
  const proto::OwnCertificate& certificate = status.certificate();
  const std::string owner =
      status.identity().empty() ? label("user", status.users(0)) : label("identity", status.identity());
  return owner + "," + label("name", certificate.names().empty() ? "" : certificate.names(0)) + "," +
         label("file", certificate.file()) + "," + label("fingerprint", certificate.fingerprint());
}

std::string in_seconds(std::uint64_t microseconds) {
  constexpr std::uint64_t kMillion = 1'000'000;
  std::string fraction = "." + std::to_string(kMillion + microseconds % kMillion).substr(1);
  fraction.erase(fraction.find_last_not_of('0') + 1);
  return std::to_string(microseconds / kMillion) + (fraction == "." ? "" : fraction);
}

class Writer {
 public:
  // As the convention has it, a name that ends in _total is a counter.
  void start(const std::string& name, const std::string& help) {
    start(name, help, name.ends_with("_total") ? "counter" : "gauge");
  }

  void start(const std::string& name, const std::string& help, const std::string& type) {
    name_ = "ssl2_" + name;
    text_ += "# HELP " + name_ + " " + help + "\n";
    text_ += "# TYPE " + name_ + " " + type + "\n";
  }

  void sample(const std::string& labels, std::integral auto value) { sample("", labels, std::to_string(value)); }

  void sample(const std::string& suffix, const std::string& labels, const std::string& value) {
    text_ += name_ + suffix + (labels.empty() ? "" : "{" + labels + "}") + " " + value + "\n";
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
void write_counters(Writer& out, const std::string& prefix, const Rows& rows) {
  using proto::Counters;
  const auto counter = [&](const char* name, const char* help, std::uint64_t (Counters::*field)() const) {
    out.family(prefix + name, help, rows, [&](const auto& row) { return (row.counters().*field)(); });
  };
  counter("connections_opened_total", "Connections opened.", &Counters::connections_opened);
  counter("handshakes_total", "Handshakes completed.", &Counters::handshakes);
  counter("resumed_handshakes_total", "Handshakes that resumed a session.", &Counters::resumed_handshakes);
  counter("sent_bytes_total", "Plaintext sent.", &Counters::bytes_sent);
  counter("received_bytes_total", "Plaintext received.", &Counters::bytes_received);
  out.start(prefix + "handshake_failures_total", "Handshakes that failed, by cause.");
  for (const auto& row : rows) {
    for (const proto::HandshakeFailures& failures : row.counters().handshake_failures()) {
      out.sample(labels(row) + "," + label("cause", failures.cause()), failures.count());
    }
  }
}

template <typename Rows>
void write_usage(Writer& out, const std::string& prefix, const Rows& rows) {
  using proto::Holdings;
  const auto gauge = [&](const char* name, const char* help, std::uint64_t (Holdings::*field)() const) {
    out.family(prefix + name, help, rows, [&](const auto& row) { return (row.holdings().*field)(); });
  };
  gauge("connections", "Open connections.", &Holdings::connections);
  gauge("tls_configurations", "Compiled TLS configurations.", &Holdings::tls_configurations);
  gauge("ring_bytes", "Resident shared memory.", &Holdings::ring_bytes);
  write_counters(out, prefix, rows);
}

void write_handshake_times(Writer& out, const proto::Status& status) {
  out.start("handshake_duration_seconds", "From the start of a completed handshake to its end.", "histogram");
  for (const proto::UserStatus& user : status.users()) {
    const auto& counts = user.counters().handshakes_by_time();
    auto next = counts.begin();
    std::uint64_t so_far = 0;
    const auto bucket = [&](const std::string& bound) {
      if (next != counts.end()) so_far += *next++;
      out.sample("_bucket", labels(user) + "," + label("le", bound), std::to_string(so_far));
    };
    for (const std::uint64_t bound : kBucketMicroseconds) bucket(in_seconds(bound));
    bucket("+Inf");
    out.sample("_sum", labels(user), in_seconds(user.counters().handshake_microseconds()));
    out.sample("_count", labels(user), std::to_string(so_far));
  }
}

void write_negotiated(Writer& out, const proto::Status& status) {
  out.start("negotiated_versions_total", "Completed handshakes, by TLS version.");
  for (const proto::UserStatus& user : status.users()) {
    for (const proto::Negotiated& each : user.counters().versions()) {
      out.sample(labels(user) + "," + label("version", version_name(each.number())), each.count());
    }
  }
  out.start("negotiated_groups_total", "Completed handshakes, by key exchange group.");
  for (const proto::UserStatus& user : status.users()) {
    for (const proto::Negotiated& each : user.counters().groups()) {
      out.sample(labels(user) + "," + label("group", group_name(each.number())), each.count());
    }
  }
}

void write_listeners(Writer& out, const proto::Status& status) {
  using proto::ListenerStatus;
  out.family("listener_backlog", "Connections waiting to be accepted.", status.listeners(), &ListenerStatus::waiting);
  out.family("listener_connections", "Open connections.", status.listeners(), &ListenerStatus::connections);
  write_counters(out, "listener_", status.listeners());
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
    out.sample(label("state", state), count);
  }
  std::set<std::string> libraries;
  for (const proto::WorkerStatus& worker : status.workers()) libraries.insert(worker.tls_library());
  out.start("tls_library_info", "The BoringSSL that workers run.");
  for (const std::string& library : libraries) out.sample(label("library", library), 1);
}

void write_common(Writer& out, const proto::Status& status, const proto::CertificateList& certificates) {
  write_engine(out, status);
  out.family("listeners", "Listeners held.", status.users(), &proto::UserStatus::listeners);
  write_usage(out, "", status.users());
  write_handshake_times(out, status);
  write_negotiated(out, status);
  write_listeners(out, status);
  out.family("certificate_expiry_timestamp_seconds", "When a certificate that is presented to peers expires.",
             certificates.certificates(), [](const auto& row) { return row.certificate().not_after(); });
}

}  // namespace

std::string prometheus_text(const proto::Status& status, const proto::CertificateList& certificates) {
  Writer out;
  write_common(out, status, certificates);
  out.family("vms", "Attached VMs.", status.users(), &proto::UserStatus::vms);
  out.family("charged_bytes", "What counts against the memory quota.", status.users(),
             &proto::UserStatus::charged_bytes);
  write_usage(out, "vm_", status.vms());
  write_usage(out, "worker_", status.workers());
  out.family("worker_resident_bytes", "Resident memory.", status.workers(), &proto::WorkerStatus::resident_bytes);
  return out.take();
}

std::string prometheus_text_of_vm(const proto::Status& status, const proto::CertificateList& certificates) {
  Writer out;
  write_common(out, status, certificates);
  return out.take();
}

}  // namespace ssl2::report
