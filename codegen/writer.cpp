#include "codegen/writer.h"

namespace frit {

void Writer::add(Mark mark, std::string_view line) {
  mark.text->append(line.empty() ? 0 : 2 * mark.depth, ' ').append(line).push_back('\n');
}

Writer::Mark Writer::mark() {
  const Mark here{&chunks_.back(), depth_};
  chunks_.emplace_back();
  return here;
}

void Writer::open(std::string_view head) {
  line("{}{}{{", head, head.empty() ? "" : " ");
  ++depth_;
}

void Writer::close() {
  --depth_;
  line("}}");
}

std::string Writer::fresh(std::string_view prefix) {
  return fmt::format("{}{}", prefix, counts_[std::string(prefix)]++);
}

std::string Writer::fresh_for(std::string_view user_name) {
  const std::string stem = identifier(user_name) + '_';
  for (int& count = counts_[stem];;) {
    std::string name = count++ == 0 ? stem : stem + std::to_string(count);
    if (taken_.insert(name).second) return name;
  }
}

std::string Writer::text() const {
  std::string all;
  for (const std::string& chunk : chunks_) all += chunk;
  return all;
}

std::string identifier(std::string_view name) {
  constexpr std::size_t kMaxLength = 32;
  std::string result;
  for (char c : name.substr(0, kMaxLength)) {
    const bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    if (letter || (!result.empty() && ((c >= '0' && c <= '9') || (c == '_' && result.back() != '_')))) result += c;
  }
  if (result.ends_with('_')) result.pop_back();
  return result.empty() ? "value" : result;
}

}  // namespace frit
