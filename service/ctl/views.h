#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "schemas/admin.pb.h"
#include "service/ctl/embedded.h"

// What the engine said, as JSON or as tables. Text that a VM or a peer chose comes out as printable ASCII.
namespace ssl2::ctl {

enum class Format : std::uint8_t { kTables, kJson };

struct WorkerConnection {
  std::uint32_t worker_pid;
  proto::ConnectionStatus status;
};

// Rates are those between the two samples.
std::string show_status(const proto::Status& before, const proto::Status& now, Format format);
std::string show_connections(const std::vector<WorkerConnection>& connections, Format format);
// The first to expire comes first.
std::string show_certificates(proto::CertificateList list, Format format);
std::string show_engines(const std::vector<EmbeddedEngine>& engines, Format format);

}  // namespace ssl2::ctl
