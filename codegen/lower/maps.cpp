#include "codegen/lower/maps.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/lower/casts.h"

namespace frit {
namespace {

using namespace kir;

// Exact division has one range check for this many quotients.
constexpr int kQuotientsPerCheck = 16;

std::string operator_of(Op op) {
  switch (op) {
    case Op::add: return "+";
    case Op::subtract: return "-";
    case Op::multiply: return "*";
    case Op::divide: return "/";
    case Op::bit_and: return "&";
    case Op::bit_or: return "|";
    case Op::bit_xor: return "^";
    case Op::equal: return "==";
    case Op::not_equal: return "!=";
    case Op::less: return "<";
    case Op::less_equal: return "<=";
    default: return "";
  }
}

// The function that does the op: CUDA's own where that is exact or within the bounds, else one in codegen/device/.
std::string function(Op op, DType type, bool fast) {
  std::string name(op_info(op).name);
  if (fast && type == f32 &&
      (op == Op::sqrt || op == Op::tanh || op == Op::divide || op == Op::log || op == Op::log2)) {
    return "fast_" + name;
  }
  switch (op) {
    case Op::maximum:
    case Op::minimum: return name;
    case Op::floor_divide:
    case Op::modulo: return is_float(type) ? "real_" + name : name;
    case Op::sigmoid:
    case Op::silu: return type == f32 ? name : "double_" + name;
    case Op::sin:
    case Op::cos: return type == f32 ? name + "_f32" : name;
    case Op::exp: return type == f32 ? "exponential" : name;
    case Op::power: return type == f32 ? "powf" : type == f64 ? "pow" : "integer_power";
    case Op::abs: return type == f32 ? "fabsf" : type == f64 ? "fabs" : "integer_abs";
    default: return type == f32 ? name + "f" : name;
  }
}

bool is_widening_of(const Node* node, DType type) {
  return node->op == Op::cast && node->rounding == Rounding{} && node->operands[0]->type == type;
}

}  // namespace

Term map_term(Op op, DType type, std::vector<Term> x, bool fast) {
  // Signed overflow is undefined in C++, and narrow integers are promoted to int.
  const auto wrapping = [&](const Term& term) { return kir::convert(dtype_bits(type) == 64 ? u64 : u32, term); };
  switch (op) {
    case Op::where: return select(x[0], x[1], x[2]);
    case Op::assume_unique: return x[0];
    case Op::negate: return is_float(type) ? prefix("-", x[0]) : call("negated", {kir::convert(type, x[0])});
    case Op::bit_not: return type == boolean ? prefix("!", x[0]) : kir::convert(type, prefix("~", x[0]));
    default: break;
  }
  const std::string sign = operator_of(op);
  if (sign.empty() || (op == Op::divide && fast && type == f32)) return call(function(op, type, fast), std::move(x));
  if (is_float(type) || type == boolean || op_info(op).gives_bool) return infix(x[0], sign, x[1]);
  return kir::convert(type, infix(wrapping(x[0]), sign, wrapping(x[1])));
}

Maps::Maps(LowerContext& context, const Schedule& schedule)
    : context_(context), values_(context), unpacker_(context, schedule) {
  for (const Node* node : schedule.nodes) {
    for (const Node* operand : node->operands) users_[operand].push_back(node);
  }
  for (const Stage& stage : schedule.stages) {
    for (const Write& write : stage.writes) users_[write.value].push_back(nullptr);
  }
}

// f32 has over twice the precision of either half type, so rounding its sum or product again equals rounding once.
bool Maps::is_packed_arithmetic(const Node* node, std::size_t count) const {
  const bool has_instruction = node->type == f16 || (node->type == bf16 && context_.target.has(Feature::packed_bf16));
  if (node->op != Op::cast || !has_instruction || node->rounding != Rounding{} || count % 2 != 0) return false;
  const Node* wide = node->operands[0];
  return (wide->op == Op::add || wide->op == Op::subtract || wide->op == Op::multiply) && wide->type == f32 &&
         users_.at(wide).size() == 1 && is_widening_of(wide->operands[0], node->type) &&
         is_widening_of(wide->operands[1], node->type);
}

std::vector<const Node*> Maps::sources(const Node* node, std::size_t count) const {
  if (!is_packed_arithmetic(node, count)) return node->operands;
  const Node* wide = node->operands[0];
  return {wide->operands[0]->operands[0], wide->operands[1]->operands[0]};
}

Value Maps::packed_arithmetic(const Node* node, std::span<const Value> sources) {
  const std::string function = fmt::format("{}_{}x2", op_info(node->operands[0]->op).name, dtype_name(node->type));
  std::vector<Term> words = words_of(sources[0]);
  const std::vector<Term> others = words_of(sources[1]);
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = call(function, {words[i], others[i]});
  return values_.packed(context_.graph.name(node), node->type, sources[0].size(), std::move(words));
}

// Whether a quotient under 2^-40 becomes zero whatever its last bits are.
bool Maps::is_narrowed_at_once(const Node* node) const {
  const std::vector<const Node*>& users = users_.at(node);
  return std::all_of(users.begin(), users.end(), [](const Node* user) {
    return user != nullptr && user->op == Op::cast && is_narrow_float(user->type) && user->type != bf16 &&
           user->type != e8m0 && user->rounding.underflow != Underflow::clamp;
  });
}

// Many quotients with one divisor share its reciprocal.
std::optional<Value> Maps::divide_by_shared(const Node* node, const Value& numerator, const Value& divisor) {
  const int count = static_cast<int>(divisor.size());
  const int run =
      static_cast<int>(std::find_if(divisor.begin(), divisor.end(), [&](const Element& e) { return e != divisor[0]; }) -
                       divisor.begin());
  if (run < 4 || count % run != 0) return std::nullopt;
  for (int i = 0; i < count; ++i) {
    if (divisor[i] != divisor[i - i % run]) return std::nullopt;
  }
  const Operand top = values_.operand(numerator);
  const Variable* quotients = values_.make(Variable::Kind::array, context_.graph.name(node), f32, count, true);
  context_.add(ForEach{quotients, top.at()});
  for (int first = 0, length = 0; first < count; first += length) {
    length = std::min(kQuotientsPerCheck, run - first % run);
    context_.add(Call{call(fmt::format("divide_all<{}, {}>", length, !is_narrowed_at_once(node)),
                           {address(quotients, number(first)), divisor[first].term()})});
  }
  return elements_of(quotients, count);
}

Value Maps::emit(const Node* node, std::span<const Value> sources) {
  if (std::optional<Value> unpacked = unpacker_.emit(node, sources[0])) return *unpacked;
  Value result = compute(node, sources);
  unpacker_.note(node, sources, result);
  return result;
}

Value Maps::compute(const Node* node, std::span<const Value> sources) {
  const std::size_t count = sources[0].size();
  if (is_packed_arithmetic(node, count)) return packed_arithmetic(node, sources);
  if (node->op == Op::cast || node->op == Op::bitcast)
    return lower_cast(context_, *node, context_.graph.name(node), sources[0]);
  if (node->op == Op::divide && node->type == f32 && !context_.options.fast) {
    if (std::optional<Value> quotient = divide_by_shared(node, sources[0], sources[1])) return *quotient;
  }
  std::vector<Term> operands;
  for (const Value& source : sources) operands.push_back(values_.operand(source).at());
  return values_.define(context_.graph.name(node), node->type, count,
                        map_term(node->op, node->operands.back()->type, std::move(operands), context_.options.fast));
}

}  // namespace frit
