// The JSON document is built first, and the tables are drawn from it.
#include "service/ctl/views.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <ctime>

#include "service/ctl/table.h"
#include "service/net/address.h"
#include "service/printable.h"
#include "service/report/expiry.h"
#include "service/report/names.h"

namespace ssl2::ctl {
namespace {

using Json = nlohmann::ordered_json;

Json address(const proto::Address& value) { return value.ip().empty() ? Json() : Json(net::to_string(value)); }
Json text(const std::string& bytes) { return bytes.empty() ? Json() : Json(printable(bytes)); }

Json texts(const google::protobuf::RepeatedPtrField<std::string>& list) {
  Json array = Json::array();
  for (const std::string& each : list) array.push_back(printable(each));
  return array;
}

std::uint64_t key(const proto::WorkerStatus& worker) { return worker.pid(); }
std::uint64_t key(const proto::VmStatus& vm) { return vm.id(); }
std::string key(const proto::UserStatus& user) { return user.user(); }

Json describe(const proto::WorkerStatus& worker) {
  return {{"pid", worker.pid()},
          {"state", worker.state()},
          {"release", text(worker.release())},
          {"tls_library", text(worker.tls_library())},
          {"age_seconds", worker.age_seconds()},
          {"resident_bytes", worker.resident_bytes()}};
}

Json describe(const proto::VmStatus& vm) {
  return {{"id", vm.id()},           {"name", text(vm.name())},       {"pid", vm.pid()},
          {"user", text(vm.user())}, {"release", text(vm.release())}, {"listeners", vm.listeners()}};
}

Json describe(const proto::UserStatus& user) {
  return {{"user", text(user.user())},
          {"vms", user.vms()},
          {"listeners", user.listeners()},
          {"charged_bytes", user.charged_bytes()}};
}

Json describe(const proto::ListenerStatus& listener) {
  return {{"id", listener.id()},
          {"address", address(listener.address())},
          {"user", text(listener.user())},
          {"shared", listener.shared()},
          {"vms", std::vector<std::uint64_t>(listener.vms().begin(), listener.vms().end())},
          {"backlog", listener.waiting()},
          {"connections", listener.connections()},
          {"handshakes", listener.counters().handshakes()}};
}

Json describe(const proto::CertificateStatus& status) {
  const proto::OwnCertificate& certificate = status.certificate();
  return {{"names", texts(certificate.names())},
          {"more_names", certificate.more_names()},
          {"state", report::name_of(report::validity_of(certificate, std::time(nullptr)))},
          {"not_before", report::format_time(certificate.not_before())},
          {"not_after", report::format_time(certificate.not_after())},
          {"identity", text(status.identity())},
          {"users", texts(status.users())},
          {"vms", std::vector<std::uint64_t>(status.vms().begin(), status.vms().end())},
          {"file", text(certificate.file())},
          {"fingerprint", text(certificate.fingerprint())}};
}

Json describe(const EmbeddedEngine& engine) {
  return {{"vm_pid", engine.vm}, {"engine_pid", engine.supervisor}, {"socket", text(engine.socket)}};
}

Json describe(const WorkerConnection& connection) {
  const proto::ConnectionStatus& status = connection.status;
  return {{"vm", status.vm()},
          {"worker", connection.worker_pid},
          {"local", address(status.local())},
          {"peer", address(status.peer())},
          {"state", status.state()},
          {"age_seconds", status.age_seconds()},
          {"sent_bytes", status.bytes_sent()},
          {"received_bytes", status.bytes_received()},
          {"version", text(report::version_name(status.version()))},
          {"cipher", text(status.cipher())},
          {"alpn", text(status.alpn())},
          {"server_name", text(status.server_name())}};
}

void add_holdings(Json& row, const proto::Holdings& holdings) {
  row["connections"] = holdings.connections();
  row["tls_configurations"] = holdings.tls_configurations();
  row["ring_bytes"] = holdings.ring_bytes();
}

void add_counters(Json& row, const proto::Counters& before, const proto::Counters& now, std::uint64_t elapsed_ms) {
  const auto add = [&](const std::string& name, std::uint64_t (proto::Counters::*field)() const) {
    row[name] = (now.*field)();
    row[name + "_per_second"] = ((now.*field)() - (before.*field)()) * 1000 / std::max<std::uint64_t>(elapsed_ms, 1);
  };
  add("connections_opened", &proto::Counters::connections_opened);
  add("handshakes", &proto::Counters::handshakes);
  add("resumed_handshakes", &proto::Counters::resumed_handshakes);
  add("sent_bytes", &proto::Counters::bytes_sent);
  add("received_bytes", &proto::Counters::bytes_received);
  Json& causes = row["handshake_failures"] = Json::object();
  for (const proto::HandshakeFailures& failures : now.handshake_failures()) causes[failures.cause()] = failures.count();
}

template <typename Rows>
Json with_usage(const Rows& before, const Rows& now, std::uint64_t elapsed_ms) {
  Json rows = Json::array();
  for (const auto& row : now) {
    const auto earlier = std::ranges::find_if(before, [&](const auto& other) { return key(other) == key(row); });
    rows.push_back(describe(row));
    add_holdings(rows.back(), row.holdings());
    add_counters(rows.back(), earlier == before.end() ? proto::Counters() : earlier->counters(), row.counters(),
                 elapsed_ms);
  }
  return rows;
}

template <typename Rows>
Json describe_each(const Rows& rows) {
  Json described = Json::array();
  for (const auto& row : rows) described.push_back(describe(row));
  return described;
}

Json status_json(const proto::Status& before, const proto::Status& now) {
  const std::uint64_t elapsed_ms = now.uptime_ms() - before.uptime_ms();
  Json engine{{"pid", now.pid()},
              {"release", text(now.release())},
              {"uptime_seconds", now.uptime_ms() / 1000},
              {"worker_deaths", now.worker_deaths()}};
  add_holdings(engine, now.holdings());
  add_counters(engine, before.counters(), now.counters(), elapsed_ms);
  return {{"engine", engine},
          {"workers", with_usage(before.workers(), now.workers(), elapsed_ms)},
          {"users", with_usage(before.users(), now.users(), elapsed_ms)},
          {"vms", with_usage(before.vms(), now.vms(), elapsed_ms)},
          {"listeners", describe_each(now.listeners())}};
}

struct Column {
  std::string heading;
  std::string key;
};

std::string cell(const Json& value, const std::string& key) {
  if (value.empty()) return "-";
  if (value.is_array() && value.front().is_string()) {
    std::string list;
    for (const Json& each : value) list += (list.empty() ? "" : ",") + each.get<std::string>();
    return list;
  }
  if (value.is_string()) return value.get<std::string>();
  if (key.find("_bytes") != std::string::npos) return format_bytes(value.get<std::uint64_t>());
  return value.dump() + (key.ends_with("_seconds") ? " s" : "");
}

std::string table(const Json& objects, const std::vector<Column>& columns) {
  std::vector<Row> rows(1);
  for (const Column& column : columns) rows.front().push_back(column.heading);
  for (const Json& object : objects) {
    Row& row = rows.emplace_back();
    for (const Column& column : columns) row.push_back(cell(object.at(column.key), column.key));
  }
  return lay_out(rows);
}

std::string usage_table(const Json& objects, std::vector<Column> columns) {
  columns.insert(columns.end(), {{"CONNECTIONS", "connections"},
                                 {"RINGS", "ring_bytes"},
                                 {"HANDSHAKES/S", "handshakes_per_second"},
                                 {"SENT/S", "sent_bytes_per_second"},
                                 {"RECEIVED/S", "received_bytes_per_second"}});
  return table(objects, columns);
}

std::string failure_table(const Json& causes) {
  std::vector<Row> rows{{"HANDSHAKE FAILURE", "COUNT"}};
  for (const auto& cause : causes.items()) rows.push_back({cause.key(), cause.value().dump()});
  return lay_out(rows);
}

std::string status_tables(const Json& status) {
  const Json engine = Json::array({status.at("engine")});
  const Column release{"RELEASE", "release"};
  const Column user{"USER", "user"};
  return usage_table(engine, {{"ENGINE", "pid"}, release, {"UP", "uptime_seconds"}, {"DEATHS", "worker_deaths"}}) +
         "\n" +
         usage_table(status.at("workers"),
                     {{"WORKER", "pid"}, release, {"STATE", "state"}, {"MEMORY", "resident_bytes"}}) +
         "\n" +
         usage_table(status.at("users"),
                     {user, {"VMS", "vms"}, {"LISTENERS", "listeners"}, {"CHARGED", "charged_bytes"}}) +
         "\n" + usage_table(status.at("vms"), {{"VM", "id"}, {"NAME", "name"}, {"PID", "pid"}, user}) + "\n" +
         table(status.at("listeners"), {{"LISTENER", "address"},
                                        user,
                                        {"SHARED", "shared"},
                                        {"VMS", "vms"},
                                        {"BACKLOG", "backlog"},
                                        {"CONNECTIONS", "connections"},
                                        {"HANDSHAKES", "handshakes"}}) +
         "\n" + failure_table(engine.front().at("handshake_failures"));
}

}  // namespace

std::string show_status(const proto::Status& before, const proto::Status& now, Format format) {
  const Json status = status_json(before, now);
  return format == Format::kJson ? status.dump(2) + "\n" : status_tables(status);
}

std::string show_connections(const std::vector<WorkerConnection>& connections, Format format) {
  const Json rows = describe_each(connections);
  if (format == Format::kJson) return rows.dump(2) + "\n";
  return table(rows, {{"VM", "vm"},
                      {"WORKER", "worker"},
                      {"LOCAL", "local"},
                      {"PEER", "peer"},
                      {"STATE", "state"},
                      {"AGE", "age_seconds"},
                      {"SENT", "sent_bytes"},
                      {"RECEIVED", "received_bytes"},
                      {"VERSION", "version"},
                      {"ALPN", "alpn"},
                      {"SNI", "server_name"}});
}

std::string show_certificates(proto::CertificateList list, Format format) {
  auto& certificates = *list.mutable_certificates();
  std::stable_sort(certificates.pointer_begin(), certificates.pointer_end(), [](const auto* one, const auto* other) {
    return one->certificate().not_after() < other->certificate().not_after();
  });
  const Json rows = describe_each(certificates);
  if (format == Format::kJson) return rows.dump(2) + "\n";
  return table(rows, {{"EXPIRES", "not_after"},
                      {"STATE", "state"},
                      {"IDENTITY", "identity"},
                      {"USERS", "users"},
                      {"VMS", "vms"},
                      {"FILE", "file"},
                      {"NAMES", "names"}});
}

std::string show_engines(const std::vector<EmbeddedEngine>& engines, Format format) {
  const Json rows = describe_each(engines);
  if (format == Format::kJson) return rows.dump(2) + "\n";
  return table(rows, {{"VM", "vm_pid"}, {"ENGINE", "engine_pid"}, {"SOCKET", "socket"}});
}

}  // namespace ssl2::ctl
