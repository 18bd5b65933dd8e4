#include "checkpoint/audit/model_config.h"

#include <llvm/ADT/StringRef.h>

#include "checkpoint/io/file.h"
#include "support/error.h"
#include "support/text.h"

namespace frit::audit {

ModelConfig::ModelConfig(std::string path) : path_(std::move(path)) {
  const std::string text = llvm::StringRef(read_text(path_)).trim().str();
  int depth = 0;
  bool in_string = false;
  std::size_t start = 1, colon = std::string::npos, at = 0;
  for (; at < text.size() && (depth > 0 || at == 0); ++at) {
    const char c = text[at];
    if (c == '"' || in_string) {
      in_string = in_string != (c == '"');
      at += c == '\\' ? 1 : 0;
      continue;
    }
    if (depth == 1 && c == ':') colon = at - start;
    if (depth == 1 && (c == ',' || c == '}')) {
      add(std::string_view(text).substr(start, at - start), colon);
      start = at + 1;
      colon = std::string::npos;
    }
    depth += c == '{' || c == '[' ? 1 : c == '}' || c == ']' ? -1 : 0;
  }
  if (!text.starts_with('{') || depth != 0 || at != text.size()) fail("{} is not a JSON object", path_);
}

void ModelConfig::add(std::string_view member, std::size_t colon) {
  if (llvm::StringRef(member).trim().empty()) return;
  const Json key = parse_json(member.substr(0, colon), path_);
  if (colon == std::string_view::npos || !key.as<std::string>()) fail("{} is not a JSON object", path_);
  members_.push_back({*key.as<std::string>(), llvm::StringRef(member.substr(colon + 1)).trim().str()});
}

std::optional<Json> ModelConfig::find(std::string_view key) const {
  for (const Member& member : members_) {
    if (member.key == key && member.value != "null") return parse_json(member.value, path_);
  }
  return std::nullopt;
}

void ModelConfig::set(const std::string& key, const Json& value) {
  erase(key);
  const auto indented = [](char c) { return c == '\n' ? std::string("\n  ") : std::string(1, c); };
  members_.push_back({key, join(to_string(value, 2), "", indented)});
}

void ModelConfig::erase(std::string_view key) {
  std::erase_if(members_, [&](const Member& member) { return member.key == key; });
}

std::string ModelConfig::text() const {
  const auto line = [](const Member& member) { return fmt::format("  {}: {}", to_string(member.key), member.value); };
  return "{\n" + join(members_, ",\n", line) + "\n}\n";
}

}  // namespace frit::audit
