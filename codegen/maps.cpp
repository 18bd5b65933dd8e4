#include "codegen/maps.h"

#include <algorithm>

#include "codegen/casts.h"
#include "support/text.h"

namespace frit {
namespace {

// Exact division has one range check for this many quotients.
constexpr int kQuotientsPerCheck = 16;

std::string_view infix(Op op) {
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

std::string spell_map(Op op, DType type, std::span<const std::string> x, bool fast) {
  const std::string_view t = c_type(type);
  // Signed overflow is undefined in C++, and narrow integers are promoted to int.
  const std::string_view wrapping = dtype_bits(type) == 64 ? "u64" : "u32";
  switch (op) {
    case Op::where: return fmt::format("{} ? {} : {}", x[0], x[1], x[2]);
    case Op::negate: return is_float(type) ? "-" + x[0] : fmt::format("{}(0 - {}({}))", t, wrapping, x[0]);
    case Op::bit_not: return type == boolean ? "!" + x[0] : fmt::format("{}(~{})", t, x[0]);
    default: break;
  }
  const std::string_view sign = infix(op);
  if (sign.empty() || (op == Op::divide && fast && type == f32))
    return fmt::format("{}({})", function(op, type, fast), join(x));
  if (is_float(type) || type == boolean || op_info(op).gives_bool) return fmt::format("{} {} {}", x[0], sign, x[1]);
  return fmt::format("{0}({1}({2}) {3} {1}({4}))", t, wrapping, x[0], sign, x[1]);
}

Maps::Maps(KernelContext& context, const Section& section) : context_(context) {
  for (const Node* node : section.nodes) {
    for (const Node* operand : node->operands) users_[operand].push_back(node);
  }
  for (const Site& site : section.sites) {
    for (const Write& write : site.writes) users_[write.value].push_back(nullptr);
  }
}

// f32 has over twice the precision of either half type, so rounding its sum or product again equals rounding once.
bool Maps::is_packed_arithmetic(const Node* node, std::size_t count) const {
  const bool has_instruction = node->type == f16 || (node->type == bf16 && context_.target.capability >= 90);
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
  Values& values = context_.values;
  const std::vector<std::string> a = values.words(sources[0]);
  const std::vector<std::string> b = values.words(sources[1]);
  const std::string name = values.fresh(context_.graph.name(node));
  context_.writer.line("u32 {}[{}];", name, a.size());
  for (std::size_t i = 0; i < a.size(); ++i) {
    context_.writer.line("{}[{}] = {}_{}x2({}, {});", name, i, op_info(node->operands[0]->op).name, c_type(node->type),
                         a[i], b[i]);
  }
  return values.all_of(values.add({name, node->type, Variable::Form::words}), sources[0].size());
}

// Whether a quotient under 2^-40 becomes zero whatever its last bits are.
bool Maps::is_narrowed_at_once(const Node* node) const {
  const std::vector<const Node*>& users = users_.at(node);
  return std::all_of(users.begin(), users.end(), [](const Node* user) {
    return user != nullptr && user->op == Op::cast && is_narrow_float(user->type) && user->type != bf16 &&
           user->type != e8m0 && user->rounding.underflow != Underflow::clamp;
  });
}

std::optional<Value> Maps::divide_by_shared(const Node* node, const Value& numerator, const Value& divisor) {
  const int count = static_cast<int>(divisor.size());
  const int run =
      static_cast<int>(std::find_if(divisor.begin(), divisor.end(), [&](const Element& e) { return e != divisor[0]; }) -
                       divisor.begin());
  if (run < 4 || count % run != 0) return std::nullopt;
  for (int i = 0; i < count; ++i) {
    if (divisor[i] != divisor[i - i % run]) return std::nullopt;
  }
  Values& values = context_.values;
  const Operand top = values.operand(numerator);
  const std::string name = values.fresh(context_.graph.name(node));
  context_.writer.line("f32 {0}[{1}]; EACH({1}) {0}[i] = {2};", name, count, top.at());
  for (int first = 0, length = 0; first < count; first += length) {
    length = std::min(kQuotientsPerCheck, run - first % run);
    context_.writer.line("divide_all<{}, {}>({} + {}, {});", length, !is_narrowed_at_once(node), name, first,
                         divisor[first].text());
  }
  return values.all_of(values.add({name, f32, Variable::Form::array}), count);
}

Value Maps::emit(const Node* node, std::span<const Value> sources) {
  const std::size_t count = sources[0].size();
  if (is_packed_arithmetic(node, count)) return packed_arithmetic(node, sources);
  if (node->op == Op::cast || node->op == Op::bitcast) return emit_cast(context_, node, sources[0]);
  if (node->op == Op::divide && node->type == f32 && !context_.options.fast) {
    if (std::optional<Value> quotient = divide_by_shared(node, sources[0], sources[1])) return *quotient;
  }
  std::vector<std::string> operands;
  for (const Value& source : sources) operands.push_back(context_.values.operand(source).at());
  const std::string text = spell_map(node->op, node->operands.back()->type, operands, context_.options.fast);
  return context_.values.define(context_.graph.name(node), node->type, count, text);
}

}  // namespace frit
