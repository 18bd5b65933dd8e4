#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace frit {

// What `spell` gives for each item, with `separator` between.
template <class Range, class Spell>
std::string join(const Range& items, std::string_view separator, Spell spell) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += spell(item);
    first = false;
  }
  return text;
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  return join(items, separator, [](const auto& item) { return fmt::format("{}", item); });
}

// Some editors start a UTF-8 file with this mark.
inline std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

}  // namespace frit
