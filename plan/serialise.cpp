#include "plan/serialise.h"

#include <algorithm>

#include "support/error.h"
#include "symbolic/expr_node.h"
#include "symbolic/tape.h"

namespace frit {
namespace {

using Role = PlanParameter::Role;

constexpr std::string_view kRoles[] = {"scalar", "input", "output", "updated"};
constexpr int kMaxThreads = 1024;
constexpr int kMaxBox = 256;

std::vector<TaggedField> attributes_of(const KernelLaunch& kernel, Tape& tape) {
  std::vector<TaggedField> fields;
  if (kernel.cluster_blocks != 1) {
    ByteWriter value;
    value.integer(kernel.cluster_blocks);
    fields.push_back({"cluster_blocks", /*is_essential=*/true, value.bytes()});
  }
  if (kernel.dependent_launch) fields.push_back({"dependent_launch", /*is_essential=*/false});
  if (kernel.warpgroups) fields.push_back({"warpgroups", /*is_essential=*/false});
  if (!kernel.tensor_maps.empty()) {
    ByteWriter value;
    value.list(kernel.tensor_maps, [&](const TensorMap& map) {
      value.integer(tape.add(map.address));
      value.list(map.axes, [&](const TensorMap::Axis& axis) {
        value.integer(tape.add(axis.size));
        value.integer(tape.add(axis.stride));
        value.integer(axis.box);
      });
    });
    fields.push_back({"tensor_maps", /*is_essential=*/true, value.bytes()});
  }
  return fields;
}

bool read_attribute(KernelLaunch& kernel, std::string_view tag, ByteReader& value) {
  if (tag == "dependent_launch") {
    kernel.dependent_launch = true;
    return true;
  }
  if (tag == "warpgroups") {
    kernel.warpgroups = true;
    return true;
  }
  if (tag != "cluster_blocks") return false;
  kernel.cluster_blocks = value.index(kMaxClusterBlocks + 1, "cluster size");
  if (kernel.cluster_blocks == 0) fail("a cluster has no blocks");
  return true;
}

// Everything after the table of expressions, which it fills.
void write_body(ByteWriter& out, const Plan& plan, Tape& tape) {
  const auto expr = [&](const Expr& value) { out.integer(tape.add(value)); };
  out.text(plan.arch);
  out.list(plan.parameters, [&](const PlanParameter& parameter) {
    out.text(parameter.name);
    out.text(kRoles[static_cast<int>(parameter.role)]);
    out.text(dtype_name(parameter.type));
    out.list(parameter.shape, expr);
    out.fields();
  });
  out.list(plan.requirements, [&](const Requirement& requirement) {
    expr(requirement.condition);
    out.text(requirement.message);
  });
  out.list(plan.variants, [&](const Variant& variant) {
    out.list(variant.guards, expr);
    out.text(variant.description);
    out.text(variant.source);
    out.texts(variant.compiler_options);
    expr(variant.workspace_bytes);
    out.list(variant.kernels, [&](const KernelLaunch& kernel) {
      out.text(kernel.name);
      expr(kernel.blocks);
      out.integer(kernel.threads);
      expr(kernel.shared_bytes);
      out.integer(kernel.max_shared_bytes);
      out.list(kernel.arguments, [&](const KernelArgument& argument) {
        out.text(dtype_name(argument.type));
        expr(argument.value);
      });
      out.text(kernel.description);
      out.fields(attributes_of(kernel, tape));
    });
    out.fields();
  });
  out.fields();
}

bool is_leaf(Fn fn) { return fn <= Fn::variable; }

bool reads_parameter(Fn fn) { return fn == Fn::size || fn == Fn::stride || fn == Fn::address || fn == Fn::scalar; }

// Whether apply() gives a real number for such operands.
bool gives_real(Fn fn, std::span<const Expr> operands) {
  if (fn == Fn::select) return operands[1].is_real();
  if (fn >= Fn::less && fn <= Fn::to_integer) return false;
  return fn >= Fn::to_real || std::any_of(operands.begin(), operands.end(), std::mem_fn(&Expr::is_real));
}

class PlanReader {
 public:
  explicit PlanReader(ByteReader& in) : in_(in) {}

  Plan read() {
    in_.list([&] {
      table_.push_back(read_step());
      return true;
    });
    Plan plan;
    plan.arch = in_.text();
    plan.parameters = in_.list([&] { return read_parameter(); });
    plan.requirements = in_.list([&] { return Requirement{read_expr(), in_.text()}; });
    plan.variants = in_.list([&] { return read_variant(); });
    in_.fields();
    for (const Expr& expr : table_) check_leaf(expr, plan.parameters);
    return plan;
  }

 private:
  Fn read_fn() {
    const std::string name = in_.text();
    for (int number = 0; number <= static_cast<int>(Fn::fma); ++number) {
      const auto fn = static_cast<Fn>(number);
      if (fn_name(fn) == name && fn != Fn::variable) return fn;
    }
    fail("a plan uses the unknown function '{}'", name);
  }

  DType read_type() {
    const std::string name = in_.text();
    const std::optional<DType> type = parse_dtype(name);
    if (!type) fail("a plan uses the unknown type '{}'", name);
    return *type;
  }

  const Expr& read_expr() { return table_[in_.index(std::ssize(table_), "expression")]; }

  const Expr& read_integer_expr() { return read_integer_expr(in_); }
  const Expr& read_integer_expr(ByteReader& from) const {
    const Expr& expr = table_[from.index(std::ssize(table_), "expression")];
    if (expr.is_real()) fail("a size is not an integer");
    return expr;
  }

  Expr read_leaf(Fn fn, bool is_real) {
    if (fn == Fn::constant) {
      const std::int64_t bits = in_.integer();
      return is_real ? Expr::real(std::bit_cast<double>(bits)) : Expr(bits);
    }
    if (fn == Fn::workspace) return Expr::workspace();
    if (fn == Fn::multiprocessors) return Expr::multiprocessors();
    if (fn == Fn::cluster_limit) return Expr::cluster_limit();
    const int parameter = in_.index(INT32_MAX, "parameter");
    if (fn == Fn::scalar) return Expr::scalar(parameter, is_real);
    if (fn == Fn::address) return Expr::address(parameter);
    const int axis = in_.index(INT32_MAX, "axis");
    return fn == Fn::size ? Expr::size(parameter, axis) : Expr::stride(parameter, axis);
  }

  Expr read_step() {
    Expr::Node node{.fn = read_fn(), .is_real = in_.flag()};
    if (is_leaf(node.fn)) return read_leaf(node.fn, node.is_real);
    const bool is_sum = node.fn == Fn::add && !node.is_real;
    if (is_sum) node.value = Number::of_integer(in_.integer());
    node.operands = in_.list([&] {
      if (is_sum) node.weights.push_back(in_.integer());
      return read_expr();
    });
    const std::size_t count = node.operands.size();
    const bool takes_many = is_sum || (node.fn == Fn::multiply && !node.is_real);
    const bool fits = node.fn == Fn::select ? count == 3 && node.operands[1].is_real() == node.operands[2].is_real()
                                            : count >= 1 && (takes_many || count <= (node.fn == Fn::fma ? 3 : 2));
    if (!fits || gives_real(node.fn, node.operands) != node.is_real) fail("{} has wrong operands", fn_name(node.fn));
    return ExprBuilder::make(std::move(node));
  }

  PlanParameter read_parameter() {
    PlanParameter parameter{.name = in_.text()};
    const std::string role = in_.text();
    const auto* found = std::find(std::begin(kRoles), std::end(kRoles), role);
    if (found == std::end(kRoles)) fail("a plan uses the unknown role '{}'", role);
    parameter.role = static_cast<Role>(found - kRoles);
    parameter.type = read_type();
    parameter.shape = in_.list([&] { return read_integer_expr(); });
    if (!parameter.is_tensor() && !parameter.shape.empty()) fail("a scalar has a shape");
    in_.fields();
    return parameter;
  }

  TensorMap read_tensor_map(ByteReader& from) const {
    TensorMap map{read_integer_expr(from)};
    map.axes = from.list([&] {
      return TensorMap::Axis{read_integer_expr(from), read_integer_expr(from), from.index(kMaxBox + 1, "box size")};
    });
    if (map.axes.size() < 2 || map.axes.size() > TensorMap::kMaxAxes) fail("a tensor map has {} axes", map.axes.size());
    const auto fills_row = [&](int bytes) { return map.axes[0].box * bytes == TensorMap::kRowBytes; };
    if (!fills_row(1) && !fills_row(2) && !fills_row(4)) fail("a tensor map has rows of {}", map.axes[0].box);
    return map;
  }

  Variant read_variant() {
    Variant variant;
    variant.guards = in_.list([&] { return read_expr(); });
    variant.description = in_.text();
    variant.source = in_.text();
    variant.compiler_options = in_.texts();
    variant.workspace_bytes = read_integer_expr();
    variant.kernels = in_.list([&] {
      KernelLaunch kernel;
      kernel.name = in_.text();
      kernel.blocks = read_integer_expr();
      kernel.threads = in_.index(kMaxThreads + 1, "block size");
      kernel.shared_bytes = read_integer_expr();
      kernel.max_shared_bytes = in_.index(INT32_MAX, "shared memory size");
      kernel.arguments = in_.list([&] { return KernelArgument{read_type(), read_expr()}; });
      kernel.description = in_.text();
      in_.fields([&](std::string_view tag, ByteReader& value) {
        if (tag != "tensor_maps") return read_attribute(kernel, tag, value);
        kernel.tensor_maps = value.list([&] { return read_tensor_map(value); });
        if (kernel.tensor_maps.size() > kMaxTensorMaps) fail("a kernel has over {} tensor maps", kMaxTensorMaps);
        return true;
      });
      return kernel;
    });
    in_.fields();
    return variant;
  }

  static void check_leaf(const Expr& leaf, std::span<const PlanParameter> parameters) {
    if (!reads_parameter(leaf.fn())) return;
    if (leaf.parameter() >= std::ssize(parameters)) fail("{} is not a valid parameter", leaf.parameter());
    const PlanParameter& parameter = parameters[leaf.parameter()];
    const bool fits = leaf.fn() == Fn::scalar ? !parameter.is_tensor() && leaf.is_real() == (parameter.type == f64)
                                              : parameter.is_tensor() && (leaf.fn() == Fn::address ||
                                                                          leaf.axis() < std::ssize(parameter.shape));
    if (!fits) fail("parameter '{}' has no such {}", parameter.name, fn_name(leaf.fn()));
  }

  ByteReader& in_;
  std::vector<Expr> table_;
};

}  // namespace

void write_plan(ByteWriter& writer, const Plan& plan) {
  Tape tape;
  ByteWriter rehearsal;
  write_body(rehearsal, plan, tape);
  writer.list(tape.steps(), [&](const Tape::Step& step) {
    writer.text(fn_name(step.fn));
    writer.integer(step.is_real ? 1 : 0);
    const bool is_sum = step.fn == Fn::add && !step.is_real;
    const bool has_axis = step.fn == Fn::size || step.fn == Fn::stride;
    if (step.fn == Fn::constant || is_sum) writer.integer(step.immediate);
    if (reads_parameter(step.fn)) writer.integer(step.parameter);
    if (has_axis) writer.integer(step.axis);
    if (is_leaf(step.fn)) return;
    writer.list(tape.operands(step), [&](const Tape::Operand& operand) {
      if (is_sum) writer.integer(operand.weight);
      writer.integer(operand.slot);
    });
  });
  write_body(writer, plan, tape);
}

Plan read_plan(ByteReader& reader) { return PlanReader(reader).read(); }

}  // namespace frit
