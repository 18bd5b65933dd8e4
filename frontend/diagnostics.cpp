#include "frontend/diagnostics.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>

#include "support/error.h"

namespace frit::frontend {
namespace {

constexpr int kColumnsBeforeCaret = 100;
constexpr int kColumnsAfterCaret = 60;
constexpr std::size_t kLongestName = 64;

std::string_view line_of(std::string_view text, int line) {
  for (; line > 1; --line) {
    const std::size_t end = text.find('\n');
    if (end == std::string_view::npos) return {};
    text.remove_prefix(end + 1);
  }
  return text.substr(0, text.find('\n'));
}

// Control characters would act on the terminal, and a tab would move the caret.
char printable(char c) { return static_cast<unsigned char>(c) < ' ' || c == '\x7f' ? ' ' : c; }

}  // namespace

std::string pointing_at(std::string_view text, Position position, std::string_view message) {
  const int first = std::max(1, position.column - kColumnsBeforeCaret);
  std::string shown = first > 1 ? "..." : "";
  const std::string margin(shown.size() + std::max(0, position.column - first), ' ');
  int column = 0;
  for (char c : line_of(text, position.line)) {
    if (!is_utf8_continuation(c)) ++column;
    if (column > position.column + kColumnsAfterCaret) {
      shown += "...";
      break;
    }
    if (column >= first) shown += printable(c);
  }
  return fmt::format("{}:{}: {}\n  {}\n  {}^", position.line, position.column, message, shown, margin);
}

void fail_at(std::string_view text, Position position, std::string_view message) {
  throw Error(Error::Kind::input, pointing_at(text, position, message), position.line, position.column);
}

std::string did_you_mean(std::string_view name, std::span<const std::string_view> candidates) {
  if (name.size() > kLongestName) return {};
  const std::string lower = llvm::StringRef(name).lower();
  std::string_view best;
  unsigned best_distance = (name.size() + 1) / 3 + 1;
  for (std::string_view candidate : candidates) {
    if (candidate == name || candidate.size() > kLongestName) continue;
    const std::string other = llvm::StringRef(candidate).lower();
    unsigned distance = llvm::StringRef(lower).edit_distance(other);
    // Two letters that have changed places are one slip.
    if (distance == 2 && std::is_permutation(lower.begin(), lower.end(), other.begin(), other.end())) distance = 1;
    if (distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best.empty() ? "" : fmt::format("; did you mean '{}'?", best);
}

std::string quoted(std::string_view text) {
  std::string shown(text.substr(0, kLongestName));
  std::transform(shown.begin(), shown.end(), shown.begin(), printable);
  return fmt::format("'{}{}'", shown, text.size() > kLongestName ? "..." : "");
}

}  // namespace frit::frontend
