#include "frontend/diagnostics.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/ConvertUTF.h>

#include <algorithm>

#include "support/error.h"

namespace frit::frontend {
namespace {

constexpr int kColumnsBeforeCaret = 100;
constexpr int kColumnsAfterCaret = 60;
constexpr std::size_t kLongestName = 64;

// What web pages, PDFs and word processors put in place of ASCII.
struct Lookalike {
  char32_t first;
  char32_t last;
  std::string_view name;
  std::string_view remedy;
};

constexpr std::string_view kUseSpace = "write a plain space";
constexpr Lookalike kLookalikes[] = {
    {0xa0, 0xa0, "no-break space", kUseSpace},
    {0xad, 0xad, "soft hyphen", "delete it"},
    {0xb2, 0xb3, "superscript", "write a power with **"},
    {0xb7, 0xb7, "middle dot", "write *"},
    {0xd7, 0xd7, "multiplication sign", "write *"},
    {0xf7, 0xf7, "division sign", "write /"},
    {0x2000, 0x200a, "typographic space", kUseSpace},
    {0x200b, 0x200f, "zero-width character", "delete it"},
    {0x2010, 0x2015, "dash", "write -"},
    {0x2018, 0x201f, "curly quote", "write ' or \""},
    {0x2026, 0x2026, "ellipsis", "write three dots"},
    {0x2028, 0x2029, "line separator", "write a plain line break"},
    {0x202a, 0x202e, "direction mark", "delete it"},
    {0x202f, 0x202f, "narrow no-break space", kUseSpace},
    {0x2060, 0x2069, "zero-width character", "delete it"},
    {0x2212, 0x2212, "minus sign", "write -"},
    {0x2217, 0x2217, "asterisk operator", "write *"},
    {0x2260, 0x2265, "comparison sign", "write !=, ==, <= or >="},
    {0x3000, 0x3000, "ideographic space", kUseSpace},
    {0xfeff, 0xfeff, "byte-order mark", "delete it"},
    {0xff01, 0xff5e, "full-width character", "write its ASCII form"},
};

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
  // More slips than these make another word, and a name of one or two letters is near to every other.
  const unsigned most_slips = name.size() < 3 ? 0 : name.size() < 8 ? 1 : 2;
  unsigned best_distance = most_slips + 1;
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

std::string describe_character(std::string_view text) {
  constexpr std::string_view kOnlyAscii = "outside comments and strings, a program is ASCII text";
  if (llvm::isPrint(text[0])) return "character " + quoted(text.substr(0, 1));
  const auto* next = reinterpret_cast<const llvm::UTF8*>(text.data());
  llvm::UTF32 code = 0;
  if (llvm::convertUTF8Sequence(&next, next + text.size(), &code, llvm::strictConversion) != llvm::conversionOK) {
    return fmt::format("byte 0x{:02x}, which is not UTF-8; {}", static_cast<unsigned char>(text[0]), kOnlyAscii);
  }
  for (const auto& [first, last, name, remedy] : kLookalikes) {
    if (code >= first && code <= last) return fmt::format("{} (U+{:04X}); {}", name, code, remedy);
  }
  if (code < 0xa0) return fmt::format("control character (U+{:04X}); delete it", code);
  const std::string_view character(text.data(), reinterpret_cast<const char*>(next));
  return fmt::format("character '{}' (U+{:04X}); {}", character, code, kOnlyAscii);
}

std::string quoted(std::string_view text) {
  std::string shown(text.substr(0, kLongestName));
  std::transform(shown.begin(), shown.end(), shown.begin(), printable);
  return fmt::format("'{}{}'", shown, text.size() > kLongestName ? "..." : "");
}

}  // namespace frit::frontend
