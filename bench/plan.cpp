// Compiles one case for the Python benchmarks (launches.py): a JSON request on stdin, a JSON answer on stdout.
#include <algorithm>
#include <cstdio>
#include <ctime>
#include <iostream>
#include <iterator>

#include "bench/graph_json.h"
#include "runtime/jit.h"
#include "support/error.h"
#include "support/json.h"
#include "tools/cli/job.h"

namespace frit {
namespace {

template <class T>
const T& required(const Json& request, std::string_view key) {
  const T* value = request.get<T>(key);
  if (!value) fail("the request has no valid '{}'", key);
  return *value;
}

int number_or_zero(const Json& request, std::string_view key) {
  return request.find(key) ? static_cast<int>(required<std::int64_t>(request, key)) : 0;
}

cli::JobOptions job_options(const Json& request) {
  cli::JobOptions options{.program = required<std::string>(request, "program")};
  for (const Json& word : required<Json::Array>(request, "inputs")) {
    if (!word.as<std::string>()) fail("the request's inputs must be strings");
    options.inputs.push_back(*word.as<std::string>());
  }
  options.compiler = {.fast = required<bool>(request, "fast")};
  return options;
}

// The least CPU time from the text to a cubin, with no cache. The first pass loads NVRTC and is not counted.
Json time_compiles(const cli::JobOptions& options, const std::string& arch, int repeats) {
  std::vector<double> milliseconds;
  for (int i = 0; i <= repeats; ++i) {
    const std::clock_t start = std::clock();
    const Variant variant = cli::Job(options).dense_plan(arch).variants.at(0);
    Nvrtc::get().compile(variant.source, variant.compiler_options, arch);
    milliseconds.push_back(1000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  return *std::min_element(milliseconds.begin() + 1, milliseconds.end());
}

// A plan whose nth tensor lies at the address n << region_bits, with the workspace after the last. A tensor is
// contiguous, unless `views` has its name: then that gives its strides and its offset, in elements.
class PlacedPlan {
 public:
  PlacedPlan(const cli::Job& job, const std::string& arch, const Json& request)
      : job_(job),
        parameters_(job.elaboration.graph.parameters),
        region_bits_(number_or_zero(request, "region_bits")),
        views_(request.find("views")) {
    plan_.arch = arch;
    const PipelineHooks hooks{[&](const ScheduleConfig& chosen, const ConfigSpace& space) {
      const ScheduleConfig config = space.group == 0 ? changed(chosen, space, request.find("config")) : chosen;
      configs_.push_back(to_json(config));
      if (request.find("neighbours")) list_neighbours(config, space);
      return config;
    }};
    plan_ = views_ ? plan_for_views(arch, hooks) : job.dense_plan(arch, hooks);
  }

  Json json() const {
    const Variant& variant = plan_.variants.at(0);
    const std::shared_ptr<const Code> code = compile_cached(variant, plan_.arch);
    Json::Array tensors, kernels;
    for (const PlanParameter& parameter : plan_.parameters) {
      if (parameter.is_tensor()) tensors.push_back(describe(parameter));
    }
    for (const KernelLaunch& kernel : variant.kernels) {
      for (const KernelResources& used : code->kernels) {
        if (used.name == kernel.name) kernels.push_back(describe(kernel, used));
      }
    }
    std::string cubin;
    for (const unsigned char byte : code->cubin) cubin += fmt::format("{:02x}", byte);
    const Json graph = graph_json(job_.elaboration);
    return Json::Object{{"compiler", code->compiler},
                        {"ptx", code->ptx},
                        {"cubin", cubin},
                        {"tensors", tensors},
                        {"kernels", kernels},
                        {"workspace_bytes", integer(variant.workspace_bytes)},
                        {"graph", graph},
                        {"configs", configs_},
                        {"neighbours", neighbours_}};
  }

 private:
  // `changes` has fields that replace those of the config, if the result is legal.
  static ScheduleConfig changed(const ScheduleConfig& chosen, const ConfigSpace& is_legal, const Json* changes) {
    const ScheduleConfig other = changes ? with_changes(chosen, *changes) : chosen;
    return is_legal(other) ? other : chosen;
  }

  // Those of the first group, which has the large tensors. They come in the cost model's order.
  void list_neighbours(const ScheduleConfig& config, const ConfigSpace& space) {
    if (space.group != 0) return;
    for (const ScheduleConfig& other : space.neighbours(config, [&](const Expr& leaf) { return resolved(leaf); }))
      neighbours_.push_back(changes_between(config, other));
  }

  // As in a call by name, an example of every stride and address leaves one variant.
  Plan plan_for_views(const std::string& arch, const PipelineHooks& hooks) const {
    ShapeEnv shape_env = job_.elaboration.shape_env;
    const auto give_example = [&](const Expr& leaf) { shape_env.set_example(leaf, value(leaf)); };
    const Target target = enabled_target(arch);
    set_chip(shape_env, target.multiprocessors, target.cluster_limit());
    for (int parameter = 0; parameter < std::ssize(parameters_); ++parameter) {
      if (!parameters_[parameter].is_tensor()) continue;
      give_example(Expr::address(parameter));
      for (int axis = 0; axis < std::ssize(parameters_[parameter].shape); ++axis) {
        give_example(Expr::stride(parameter, axis));
      }
    }
    return build_plan(job_.elaboration.graph, shape_env, target, job_.compiler, Variants::all, hooks);
  }

  const Json* view_of(const PlanParameter& parameter) const {
    return views_ && parameter.role != PlanParameter::Role::output ? views_->find(parameter.name) : nullptr;
  }

  Json describe(const PlanParameter& parameter) const {
    Json::Array shape;
    for (const Expr& size : parameter.shape) shape.emplace_back(integer(size));
    return Json::Object{{"name", parameter.name}, {"type", dtype_name(parameter.type)}, {"shape", shape}};
  }

  Json describe(const TensorMap& map) const {
    Json::Array sizes, strides, box;
    for (const TensorMap::Axis& axis : map.axes) {
      sizes.emplace_back(integer(axis.size));
      strides.emplace_back(integer(axis.stride));
      box.emplace_back(axis.box);
    }
    return Json::Object{{"address", integer(map.address)}, {"sizes", sizes}, {"strides", strides}, {"box", box}};
  }

  Json describe(const KernelLaunch& kernel, const KernelResources& used) const {
    Json::Array arguments;
    for (const KernelArgument& argument : kernel.arguments) {
      const std::uint64_t bits = to_bits(value(argument.value), argument.type);
      arguments.emplace_back(Json::Object{{"bytes", dtype_bits(argument.type) / 8},
                                          {"bits", bits},
                                          {"is_pointer", argument.type == u64 && bits >> region_bits_ != 0}});
    }
    Json::Array maps;
    for (const TensorMap& map : kernel.tensor_maps) maps.push_back(describe(map));
    return Json::Object{{"name", kernel.name},
                        {"blocks", integer(kernel.blocks)},
                        {"threads", kernel.threads},
                        {"cluster_blocks", kernel.cluster_blocks},
                        {"dependent_launch", kernel.dependent_launch},
                        {"tensor_maps", maps},
                        {"arguments", arguments},
                        {"registers", used.registers},
                        {"local_bytes", used.local_bytes},
                        {"shared_bytes", used.shared_bytes + integer(kernel.shared_bytes)},
                        {"dynamic_shared_bytes", integer(kernel.shared_bytes)}};
  }

  std::int64_t address_after(std::span<const PlanParameter> earlier) const {
    const auto is_tensor = [](const PlanParameter& parameter) { return parameter.is_tensor(); };
    return (std::count_if(earlier.begin(), earlier.end(), is_tensor) + 1) << region_bits_;
  }

  Expr resolved(const Expr& expr) const {
    return substitute(expr, [&](const Expr& leaf) -> Expr {
      if (leaf.fn() == Fn::workspace) return address_after(parameters_);
      if (leaf.fn() == Fn::multiprocessors) return parse_target(plan_.arch).multiprocessors;
      if (leaf.fn() == Fn::cluster_limit) return enabled_target(plan_.arch).cluster_limit();
      if (leaf.parameter() >= std::ssize(parameters_)) return 0;  // the address of a temporary
      const PlanParameter& parameter = parameters_[leaf.parameter()];
      const Json* view = view_of(parameter);
      if (leaf.fn() == Fn::address) {
        const std::int64_t offset = view ? required<std::int64_t>(*view, "offset") : 0;
        return address_after(parameters_.first(leaf.parameter())) + offset * dtype_bits(parameter.type) / 8;
      }
      if (leaf.fn() == Fn::stride && view) {
        const auto* stride = required<Json::Array>(*view, "strides").at(leaf.axis()).as<std::int64_t>();
        if (!stride) fail("the strides of '{}' must be integers", parameter.name);
        return *stride;
      }
      if (const std::optional<Number> example = job_.elaboration.shape_env.example(leaf)) return Expr(*example);
      const std::span<const Expr> shape = parameter.shape;
      if (leaf.fn() == Fn::stride) return resolved(product(shape.subspan(leaf.axis() + 1)));
      if (leaf.fn() != Fn::size || shape[leaf.axis()] == leaf) fail("every size must be a number");
      return resolved(shape[leaf.axis()]);
    });
  }

  Number value(const Expr& expr) const { return resolved(expr).constant().value(); }
  std::int64_t integer(const Expr& expr) const { return resolved(expr).as_int().value(); }

  const cli::Job& job_;
  std::span<const PlanParameter> parameters_;
  int region_bits_;
  const Json* views_;
  Plan plan_;
  Json::Array configs_;
  Json::Array neighbours_;
};

Json answer(const Json& request) {
  const cli::JobOptions options = job_options(request);
  if (request.find("graph_only")) return graph_json(cli::Job(options).elaboration);
  const std::string& arch = required<std::string>(request, "arch");
  if (const int repeats = number_or_zero(request, "timed_compiles"); repeats > 0) {
    return time_compiles(options, arch, repeats);
  }
  return PlacedPlan(cli::Job(options), arch, request).json();
}

}  // namespace
}  // namespace frit

int main() try {
  const std::string request(std::istreambuf_iterator<char>(std::cin), {});
  std::puts(to_string(frit::answer(frit::parse_json(request, "the request"))).c_str());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
