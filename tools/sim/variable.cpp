#include "tools/sim/variable.h"

#include <fmt/core.h>

namespace frit::sim {

std::optional<Type> find_type(std::string_view name) {
  static constexpr std::pair<std::string_view, Type> kTypes[] = {
      {".b32", {Type::kBits, 32}},
      {".f32", {Type::kFloat, 32, 1, &kF32}},
      {".u32", kU32Type},
      {".s32", {Type::kSigned, 32}},
      {".b64", {Type::kBits, 64}},
      {".u64", {Type::kUnsigned, 64}},
      {".s64", {Type::kSigned, 64}},
      {".b16", {Type::kBits, 16}},
      {".u16", {Type::kUnsigned, 16}},
      {".s16", {Type::kSigned, 16}},
      {".b8", {Type::kBits, 8}},
      {".u8", {Type::kUnsigned, 8}},
      {".s8", {Type::kSigned, 8}},
      {".pred", kPredicateType},
      {".f64", {Type::kFloat, 64, 1, &kF64}},
      {".f32x2", {Type::kFloat, 32, 2, &kF32}},
      {".f16", {Type::kFloat, 16, 1, &kF16}},
      {".f16x2", {Type::kFloat, 16, 2, &kF16}},
      {".bf16", {Type::kFloat, 16, 1, &kBf16}},
      {".bf16x2", {Type::kFloat, 16, 2, &kBf16}},
      {".u16x2", {Type::kUnsigned, 16, 2}},
      {".s16x2", {Type::kSigned, 16, 2}},
      {".e4m3x2", {Type::kFloat, 8, 2, &kE4m3}},
      {".e5m2x2", {Type::kFloat, 8, 2, &kE5m2}},
      {".e2m1x2", {Type::kFloat, 4, 2, &kE2m1}},
      {".ue8m0x2", {Type::kFloat, 8, 2, &kUe8m0}},
  };
  for (const auto& [spelling, type] : kTypes) {
    if (spelling == name) return type;
  }
  return std::nullopt;
}

std::optional<Space> find_space(std::string_view name) {
  if (name == ".global") return Space::kGlobal;
  if (name == ".const") return Space::kConstant;
  if (name == ".shared" || name == ".shared::cta") return Space::kShared;
  if (name == ".local") return Space::kLocal;
  if (name == ".param" || name == ".param::entry" || name == ".param::func") return Space::kParameter;
  return std::nullopt;
}

Variable parse_variable(Lexer& lexer) {
  Variable variable;
  const std::string_view first = lexer.next();
  const std::optional<Space> space = find_space(first);
  if (!space) lexer.refuse(fmt::format("unknown directive '{}'", first));
  variable.space = *space;
  bool of_pointee = false;  // what follows .ptr describes the memory pointed to
  while (lexer.at_directive()) {
    const std::string_view word = lexer.next();
    if (word == ".align") {
      const uint32_t alignment = lexer.size();
      if (!std::has_single_bit(alignment)) lexer.refuse("an alignment must be a power of two");
      if (!of_pointee) variable.alignment = alignment;
    } else if (word == ".ptr") {
      of_pointee = true;
    } else if (const std::optional<Type> type = find_type(word)) {
      variable.type = *type;
      variable.bytes = type->bytes();
    } else if (!of_pointee || !find_space(word)) {
      lexer.refuse(fmt::format("unknown attribute '{}'", word));
    }
  }
  variable.name = lexer.next();
  if (variable.bytes == 0) lexer.refuse(fmt::format("'{}' has no type", variable.name));
  if (variable.alignment == 0) variable.alignment = variable.bytes;
  while (lexer.accept("[")) {
    const uint64_t bytes = uint64_t{variable.bytes} * (lexer.peek() == "]" ? 0 : lexer.size());
    if (bytes > 1U << 30) lexer.refuse(fmt::format("'{}' is too large", variable.name));
    variable.bytes = bytes;
    lexer.expect("]");
  }
  return variable;
}

std::vector<Variable> parse_parameters(Lexer& lexer) {
  std::vector<Variable> parameters;
  if (!lexer.accept("(")) return parameters;
  while (!lexer.accept(")")) {
    if (!parameters.empty()) lexer.expect(",");
    parameters.push_back(parse_variable(lexer));
  }
  return parameters;
}

}  // namespace frit::sim
