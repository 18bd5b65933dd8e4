#include "frontend/promotion.h"

#include <algorithm>

#include "support/error.h"

namespace frit::frontend {
namespace {

int kind_of(DType type) { return is_float(type) ? 2 : is_integer(type) ? 1 : 0; }

DType promote_floats(std::span<const DType> types) {
  DType widest = e2m1;
  bool is_tied = false;
  for (DType type : types) {
    if (!is_float(type)) continue;
    if (type == e8m0) type = f32;
    if (dtype_bits(type) > dtype_bits(widest)) {
      widest = type;
      is_tied = false;
    } else if (dtype_bits(type) == dtype_bits(widest) && type != widest) {
      is_tied = true;
    }
  }
  if (!is_tied) return widest;
  return dtype_bits(widest) == 8 ? f16 : f32;
}

DType promote_integers(std::span<const DType> types) {
  int signed_bits = 0;
  int unsigned_bits = 0;
  for (DType type : types) {
    if (is_signed_integer(type)) signed_bits = std::max(signed_bits, dtype_bits(type));
    if (is_unsigned_integer(type)) unsigned_bits = std::max(unsigned_bits, dtype_bits(type));
  }
  if (signed_bits == 0) return integer_type(unsigned_bits, false);
  if (unsigned_bits == 64) fail("no type holds both u64 and i{}; cast one of them", signed_bits);
  return integer_type(std::max(signed_bits, 2 * unsigned_bits), true);
}

}  // namespace

DType promote(std::span<const DType> types) {
  if (std::all_of(types.begin(), types.end(), [&](DType type) { return type == types[0]; })) return types[0];
  return std::any_of(types.begin(), types.end(), is_float) ? promote_floats(types) : promote_integers(types);
}

DType common_type(std::span<const Value> operands) {
  int kind = 0;
  for (const Value& operand : operands) {
    if (!operand.is<None>()) kind = std::max(kind, kind_of(operand.element_type()));
  }
  std::vector<DType> with_axes;
  std::vector<DType> without_axes;
  bool has_e8m0 = false;
  bool only_e8m0 = true;
  for (const Value& operand : operands) {
    const auto* tensor = operand.get<Tensor>();
    const bool is_e8m0 = tensor && tensor->type == e8m0;
    has_e8m0 = has_e8m0 || is_e8m0;
    only_e8m0 = only_e8m0 && is_e8m0;
    if (!tensor || kind_of(tensor->type) != kind) continue;
    (tensor->rank() > 0 ? with_axes : without_axes).push_back(tensor->type);
  }
  std::vector<DType>& deciding = with_axes.empty() ? without_axes : with_axes;
  if (deciding.empty()) return kind == 2 ? f32 : kind == 1 ? i32 : boolean;
  if (has_e8m0 && !only_e8m0) deciding.push_back(f32);
  return promote(deciding);
}

DType arithmetic_type(std::span<const Value> operands) {
  const DType type = common_type(operands);
  return type == boolean ? i32 : type == e8m0 ? f32 : type;
}

DType float_type(std::span<const Value> operands) {
  const auto is_float_value = [](const Value& value) { return !value.is<None>() && is_float(value.element_type()); };
  return std::any_of(operands.begin(), operands.end(), is_float_value) ? arithmetic_type(operands) : f32;
}

}  // namespace frit::frontend
