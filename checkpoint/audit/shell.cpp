#include "checkpoint/audit/shell.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>

#include "support/text.h"

namespace frit::audit {

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char c) { return llvm::isAlnum(c) || llvm::StringRef("_-./:,+@").contains(c); };
  if (!text.empty() && std::all_of(text.begin(), text.end(), is_plain)) return std::string(text);
  const auto quoted = [](char c) {
    const std::string shown = printable({&c, 1});
    return c == '\'' ? R"('\'')" : shown.size() > 1 ? fmt::format("'$'{}''", shown) : shown;
  };
  return "'" + join(text, "", quoted) + "'";
}

std::string shell_path(const std::string& path) { return shell_word(path.starts_with('-') ? "./" + path : path); }

std::string printable(std::string_view text) {
  return join(text, "", [](char c) {
    const auto byte = static_cast<unsigned char>(c);
    return byte < ' ' || byte == 0x7f ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
  });
}

}  // namespace frit::audit
