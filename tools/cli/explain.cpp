#include <cmath>

#include "runtime/jit.h"
#include "support/error.h"
#include "support/text.h"
#include "tools/cli/efficiency.h"
#include "tools/cli/job.h"

namespace frit::cli {
namespace {

// One this small stays in the L2 cache, and costs less than a launch.
constexpr std::int64_t kSmallWorkspace = 1 << 20;

constexpr int kSampledBlocks = 8;

struct ExplainOptions {
  JobOptions job;
  std::string arch = "sm_90";
  bool json = false;
};

std::vector<std::string> advice_on(const Job& job) {
  std::vector<ArgumentSpec> signature;
  signature.reserve(job.inputs.size());
  for (const Input& input : job.inputs) signature.push_back(input.spec);
  return advise(*parse_program(job.text), signature);
}

class Explanation {
 public:
  Explanation(const Job& job, const std::string& arch)
      : job_(job), plan_(job.dense_plan(arch)), code_(compile_cached(variant(), plan_.arch)), efficiency_(estimate()) {}

  std::string text() const {
    std::string text;
    for (const PlanParameter& parameter : plan_.parameters) {
      constexpr std::string_view kRoles[] = {"scalar", "input", "output", "updated"};
      text +=
          fmt::format("{:8} {}: {}\n", kRoles[static_cast<int>(parameter.role)], parameter.name, type_of(parameter));
    }
    const std::size_t count = variant().kernels.size();
    text += fmt::format("\n{} kernel{} for {}, with {} bytes of workspace\n", count, count == 1 ? "" : "s", plan_.arch,
                        spell(variant().workspace_bytes));
    if (efficiency_ && efficiency_->least_bytes() > 0)
      text += fmt::format("It moves about {:.2f} times the least bytes\n",
                          efficiency_->moved_bytes() / efficiency_->least_bytes());
    for (const KernelLaunch& kernel : variant().kernels) {
      const KernelResources& used = resources(kernel);
      text += fmt::format("\n{}\n  {}\n  {} block{} of {} threads\n", kernel.name, kernel.description,
                          spell(kernel.blocks), kernel.blocks == 1 ? "" : "s", kernel.threads);
      text += fmt::format("  {} registers, {} bytes of shared memory, {} bytes of local memory\n", used.registers,
                          spell(kernel.shared_bytes + used.shared_bytes), used.local_bytes);
      if (efficiency_)
        text += fmt::format("  moves about {:.0f} bytes; bound by {}\n", efficiency_->moved_bytes(number(kernel)),
                            efficiency_->bound(number(kernel)));
    }
    for (const std::string& remark : warnings()) text += fmt::format("\nwarning: {}\n", remark);
    return text;
  }

  Json json() const {
    Json::Array kernels;
    for (const KernelLaunch& kernel : variant().kernels) {
      const KernelResources& used = resources(kernel);
      kernels.emplace_back(
          Json::Object{{"name", kernel.name},
                       {"description", kernel.description},
                       {"grid", number_or_formula(kernel.blocks)},
                       {"block", kernel.threads},
                       {"registers", used.registers},
                       {"shared_bytes", number_or_formula(kernel.shared_bytes + used.shared_bytes)},
                       {"local_bytes", used.local_bytes},
                       {"moved_bytes", efficiency_ ? whole(efficiency_->moved_bytes(number(kernel))) : Json()},
                       {"bound", efficiency_ ? Json(efficiency_->bound(number(kernel))) : Json()}});
    }
    const std::vector<std::string> advice = warnings();
    return Json::Object{{"arch", plan_.arch},
                        {"kernels", kernels},
                        {"workspace_bytes", number_or_formula(variant().workspace_bytes)},
                        {"moved_bytes", efficiency_ ? whole(efficiency_->moved_bytes()) : Json()},
                        {"least_bytes", efficiency_ ? whole(efficiency_->least_bytes()) : Json()},
                        {"warnings", Json::Array(advice.begin(), advice.end())}};
  }

 private:
  const Variant& variant() const { return plan_.variants.at(0); }

  std::size_t number(const KernelLaunch& kernel) const { return &kernel - variant().kernels.data(); }
  static Json whole(double bytes) { return std::int64_t{std::llround(bytes)}; }

  // It plans again, now that the assembler has said how many registers each kernel takes. Nothing if a size is open.
  std::optional<Efficiency> estimate() const {
    for (const PlanParameter& parameter : plan_.parameters) {
      if (!resolved(product(parameter.shape)).as_int()) return std::nullopt;
    }
    Efficiency efficiency(plan_.parameters.size());
    auto launch = variant().kernels.begin();
    const auto inspect = [&](const kir::Kernel& kernel, const Graph& graph) {
      const auto value = [&](const Expr& leaf) { return resolved(leaf); };
      efficiency.add(kernel.name, estimate_cost(kernel, graph, parse_target(plan_.arch), value, kSampledBlocks,
                                                resources(*launch++).registers));
    };
    job_.dense_plan(plan_.arch, {.inspect = inspect});
    return efficiency;
  }

  std::vector<std::string> warnings() const {
    std::vector<std::string> all = advice_on(job_);
    Expr tensor_bits = 0;
    for (const PlanParameter& parameter : plan_.parameters) {
      if (parameter.is_tensor()) tensor_bits = tensor_bits + product(parameter.shape) * dtype_bits(parameter.type);
    }
    const std::optional<std::int64_t> bits = resolved(tensor_bits).as_int();
    const std::optional<std::int64_t> workspace = resolved(variant().workspace_bytes).as_int();
    if (bits && workspace && *workspace > std::max(*bits / 8, kSmallWorkspace)) {
      all.push_back(fmt::format(
          "the workspace takes {} bytes, and all the tensors only {}. The later kernels say which values pass through "
          "it; cast those to a narrower type, or call on fewer rows at a time",
          *workspace, *bits / 8));
    }
    for (const KernelLaunch& kernel : variant().kernels) {
      if (const auto bytes = resources(kernel).local_bytes; bytes > 0) {
        all.push_back(fmt::format(
            "{} keeps {} bytes a thread in local memory, which is far slower than registers. Fewer results in one "
            "program, or shorter rows, would need less",
            kernel.name, bytes));
      }
    }
    if (std::optional<std::string> slow = efficiency_ ? efficiency_->warning() : std::nullopt)
      all.push_back(std::move(*slow));
    return all;
  }

  const KernelResources& resources(const KernelLaunch& kernel) const {
    for (const KernelResources& candidate : code_->kernels) {
      if (candidate.name == kernel.name) return candidate;
    }
    fail_internal("the compiled code has no kernel {}", kernel.name);
  }

  // The expression for dense, aligned arguments, with every known size and scalar put in.
  Expr resolved(const Expr& expr) const {
    return substitute(expr, [&](const Expr& leaf) -> Expr {
      if (const std::optional<Number> value = job_.elaboration.shape_env.example(leaf)) return Expr(*value);
      if (leaf.fn() == Fn::address || leaf.fn() == Fn::workspace) return 0;
      if (leaf.fn() == Fn::multiprocessors) return parse_target(plan_.arch).multiprocessors;
      const std::span<const Expr> shape = plan_.parameters[leaf.parameter()].shape;
      if (leaf.fn() == Fn::stride) return resolved(product(shape.subspan(leaf.axis() + 1)));
      return leaf.fn() == Fn::size && shape[leaf.axis()] != leaf ? resolved(shape[leaf.axis()]) : leaf;
    });
  }

  std::string spell(const Expr& expr) const {
    return to_string(resolved(expr), job_.elaboration.graph.parameter_names());
  }

  Json number_or_formula(const Expr& expr) const {
    const std::optional<std::int64_t> number = resolved(expr).as_int();
    return number ? Json(*number) : Json(spell(expr));
  }

  std::string type_of(const PlanParameter& parameter) const {
    if (!parameter.is_tensor()) return std::string(dtype_name(parameter.type));
    const std::string sizes = join(parameter.shape, ",", [&](const Expr& size) { return spell(size); });
    return fmt::format("{}[{}]", dtype_name(parameter.type), sizes);
  }

  const Job& job_;
  Plan plan_;
  std::shared_ptr<const Code> code_;
  std::optional<Efficiency> efficiency_;
};

void explain(const ExplainOptions& options) {
  const Job job(options.job);
  const Explanation explanation(job, options.arch);
  if (options.json) return print_json(explanation.json());
  print(explanation.text());
}

}  // namespace

Command explain_command() {
  const auto options = std::make_shared<ExplainOptions>();
  return {"explain", "Describe the kernels for dense, aligned arguments",
          options->job.with({
              {"--arch", &options->arch, "The GPU architecture; by default sm_90", "ARCH"},
              {"--json", &options->json, "Report as JSON"},
          }),
          [options] { explain(*options); }};
}

}  // namespace frit::cli
