#include "frontend/backward.h"

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <optional>

#include "support/text.h"

namespace frit::frontend {
namespace {

bool is_name(llvm::StringRef word) {
  const auto is_letter = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  return !word.empty() && !llvm::isDigit(word[0]) && std::all_of(word.begin(), word.end(), is_letter);
}

bool read_key(llvm::StringRef word, std::size_t& position) { return !word.getAsInteger(10, position); }

bool read_key(llvm::StringRef word, std::string& name) {
  name = word.str();
  return is_name(word);
}

template <class Key>
bool read_pairs(llvm::StringRef text, std::vector<std::pair<Key, std::string>>& pairs) {
  llvm::SmallVector<llvm::StringRef> words;
  text.split(words, ' ', -1, false);
  for (const llvm::StringRef word : words) {
    const auto [key, gradient] = word.split(':');
    auto& pair = pairs.emplace_back();
    if (!read_key(key, pair.first) || !read_key(gradient, pair.second)) return false;
  }
  return !pairs.empty();
}

std::optional<BackwardStep> read_step(llvm::StringRef line) {
  if (!line.consume_front("$vjp ")) return std::nullopt;
  const auto [outputs, inputs] = line.split('>');
  BackwardStep step;
  return read_pairs(outputs, step.outputs) && read_pairs(inputs, step.inputs) ? std::optional(step) : std::nullopt;
}

}  // namespace

std::string backward_lines(std::span<const BackwardStep> steps) {
  const auto spell = [](const auto& pair) { return fmt::format("{}:{}", pair.first, pair.second); };
  return join(steps, "", [&](const BackwardStep& step) {
    return fmt::format("\n$vjp {} > {}", join(step.outputs, " ", spell), join(step.inputs, " ", spell));
  });
}

std::vector<BackwardStep> take_backward_steps(std::string_view& text) {
  std::vector<BackwardStep> steps;
  for (std::size_t end = 0; (end = text.rfind('\n')) != std::string_view::npos; text = text.substr(0, end)) {
    std::optional<BackwardStep> step = read_step(text.substr(end + 1));
    if (!step) break;  // and the lexer refuses a '$'
    steps.push_back(std::move(*step));
  }
  std::reverse(steps.begin(), steps.end());
  return steps;
}

}  // namespace frit::frontend
