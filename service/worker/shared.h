#pragma once

#include <functional>
#include <map>

#include "schemas/worker.pb.h"
#include "service/tls/keyring.h"
#include "service/worker/certificate_inventory.h"
#include "service/worker/listener.h"
#include "service/worker/wake_policy.h"
#include "service/worker/wire.h"

namespace ssl2::worker {

// The state that all of a worker's channels use.
struct Shared {
  // The latest tuning, ticket keys and identities, encoded, for the successor in an upgrade.
  using SettingsOrders = std::map<proto::Order::BodyCase, std::shared_ptr<const std::string>>;

  io::Loop loop;
  WakePolicy wake_policy;
  BatchBuffers buffers;
  tls::Keyring keyring;
  CertificateInventory certificates;
  ReturnQueue::Overflowing overflowing;
  std::map<ListenerId, Listener> listeners;
  std::function<void()> catch_up_with_supervisor;
  std::function<void(ClientId)> report_end;
  SettingsOrders settings_orders;
  std::uint64_t channels_made = 0;
  std::chrono::seconds close_stall{};
  bool embedded = false;
  bool draining = false;
};

}  // namespace ssl2::worker
