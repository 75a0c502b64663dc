#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace ssl2::tls {

struct Block {
  std::string label;     // In upper case. Empty if the input was not PEM.
  std::string place;     // How an error names it, such as "block 2 (CERTIFICATE, line 31)".
  std::string dek_info;  // The cipher and IV of a key in OpenSSL's traditional encryption.
  std::string der;
};

// The message names the block and the cause, and quotes nothing from inside the block.
class DamagedBlock : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Splits DER, bare base64, or PEM in UTF-8 or UTF-16 and any layout. Throws DamagedBlock.
std::vector<Block> split_blocks(std::string_view bytes);

}  // namespace ssl2::tls
