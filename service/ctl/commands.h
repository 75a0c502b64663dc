#pragma once

#include <string>

#include "service/ctl/engine.h"
#include "service/ctl/views.h"

// Each returns what to print.
namespace ssl2::ctl {

std::string status(Engine& engine, Format format);
std::string connections(Engine& engine, Format format);
std::string certificates(Engine& engine, Format format);
std::string metrics(Engine& engine);
std::string reload(Engine& engine);
std::string upgrade(Engine& engine);

}  // namespace ssl2::ctl
