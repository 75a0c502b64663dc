#pragma once

#include <filesystem>
#include <string>

namespace ssl2::config {

// The whole of a regular file. Throws std::runtime_error, naming the file and the cause.
std::string read_file(const std::filesystem::path& path);

}  // namespace ssl2::config
