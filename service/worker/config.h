#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "service/tls/context.h"

namespace ssl2::worker {

// A configuration that a client has defined. Only a listener's has parameters, and other configurations for some names.
struct Config {
  struct Host {
    std::shared_ptr<const tls::Context> context;
    proto::HandshakeParameters parameters;
  };

  // For the name that a peer asks for, in any case.
  [[nodiscard]] const Host& for_name(std::string name) const {
    for (char& letter : name) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    const auto found = hosts.find(name);
    return found == hosts.end() ? base : found->second;
  }

  Host base;
  std::unordered_map<std::string, Host> hosts;
};

}  // namespace ssl2::worker
