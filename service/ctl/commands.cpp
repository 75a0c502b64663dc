#include "service/ctl/commands.h"

#include <thread>

#include "service/printable.h"

namespace ssl2::ctl {
namespace {

using proto::AdminRequest;

constexpr std::chrono::milliseconds kRateInterval{500};

void list_worker(Engine& engine, std::uint32_t pid, std::vector<WorkerConnection>& rows) {
  proto::ConnectionPage page;
  page.mutable_next();
  while (page.has_next()) {
    page.mutable_next()->set_worker_pid(pid);
    page = engine.ask(AdminRequest::CONNECTIONS, page.next()).connections();
    for (const proto::ConnectionStatus& connection : page.connections()) rows.push_back({pid, connection});
  }
}

}  // namespace

std::string status(Engine& engine, Format format) {
  const proto::Status before = engine.ask(AdminRequest::STATUS).status();
  std::this_thread::sleep_for(kRateInterval);
  return show_status(before, engine.ask(AdminRequest::STATUS).status(), format);
}

std::string connections(Engine& engine, Format format) {
  const proto::Status status = engine.ask(AdminRequest::STATUS).status();
  std::vector<WorkerConnection> rows;
  for (const proto::WorkerStatus& worker : status.workers()) {
    if (worker.state() != "unresponsive") list_worker(engine, worker.pid(), rows);
  }
  return show_connections(rows, format);
}

std::string certificates(Engine& engine, Format format) {
  proto::CertificateList list;
  if (!list.ParseFromString(engine.ask_long(AdminRequest::CERTIFICATES))) {
    throw std::runtime_error("the engine's answer is malformed");
  }
  return show_certificates(std::move(list), format);
}

std::string metrics(Engine& engine) { return engine.ask_long(AdminRequest::METRICS); }

std::string reload(Engine& engine) {
  const proto::AdminReply reply = engine.ask(AdminRequest::RELOAD);
  std::string text;
  for (const std::string& warning : reply.warnings()) text += "warning: " + printable(warning) + "\n";
  return text + "reloaded\n";
}

std::string upgrade(Engine& engine) {
  const proto::Status status = engine.ask(AdminRequest::UPGRADE).status();
  std::string text = "upgraded\n";
  for (const proto::WorkerStatus& worker : status.workers()) {
    text += "worker " + std::to_string(worker.pid()) + " (" + worker.release() + ") is " + worker.state() + "\n";
  }
  return text;
}

}  // namespace ssl2::ctl
