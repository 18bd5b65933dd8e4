#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace frit {

// Something that reads bytes from outside. Whatever they are, it must return or throw an input Error.
struct ReaderTarget {
  std::string_view name;
  void (*read)(std::string_view bytes);
  std::vector<std::string> (*seeds)();  // inputs that it accepts
};

std::span<const ReaderTarget> reader_targets();

// Whether the target accepted the bytes. Any failure but an input Error passes through.
bool accepts(const ReaderTarget& target, std::string_view bytes);

}  // namespace frit
