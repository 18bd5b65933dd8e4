#include "api/example.h"

#include <algorithm>

#include "api/prepared.h"
#include "api/signature.h"
#include "checkpoint/io/tensor.h"
#include "support/error.h"

namespace frit {
namespace {

constexpr int kAddressShift = 48;

std::vector<std::int64_t> contiguous_strides(const std::vector<std::int64_t>& shape) {
  std::vector<std::int64_t> strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

}  // namespace

Example::Example(const Elaboration& elaboration, std::span<const NamedArgument> arguments) {
  const FlatPlan interface(interface_of(elaboration));
  const std::span<const PlanParameter> parameters = interface.plan().parameters;
  for (int i = 0; i < std::ssize(parameters); ++i) {
    Item item{parameters[i].name, parameters[i].type};
    if (const int place = place_of(arguments, parameters, i); place >= 0) {
      const Binding given = binding_of(arguments[place].value);
      item = {item.name, given.type, given.is_tensor, given.scalar, {given.shape.begin(), given.shape.end()}};
      for (int axis = 0; axis < std::ssize(given.shape); ++axis) item.strides.push_back(given.stride(axis));
      item.misalignment = reinterpret_cast<std::intptr_t>(given.data) % kVectorBytes;
    } else {
      if (i < interface.input_count()) fail("there is no argument for '{}'", item.name);
      for (const Expr& size : parameters[i].shape) item.shape.push_back(evaluate(size, bindings()).integer);
      item.strides = contiguous_strides(item.shape);
    }
    if (!element_count(item.shape)) fail("'{}' is {}, which is too large", item.name, describe(item.type, item.shape));
    items_.push_back(std::move(item));
  }
  const std::vector<Binding> all = bindings();
  Call call(interface, all);
  if (!call.inputs_fit() || !call.outputs_fit()) fail("{}", call.misfit());
}

Example::Example(const Json& json) {
  if (json.as<Json::Array>() == nullptr) fail("its arguments are not a list");
  for (const Json& entry : *json.as<Json::Array>()) {
    const auto* text = entry.as<std::string>() ? entry.as<std::string>() : entry.get<std::string>("argument");
    if (text == nullptr) fail("an argument has no type");
    const auto [name, type] = split_named_type(*text);
    const ArgumentSpec spec = parse_spec(name, type);
    Item& item = items_.emplace_back(Item{name, spec.type, spec.is_tensor, spec.example.value_or(Number())});
    for (const SizeSpec& size : spec.shape) item.shape.push_back(size.fixed.value_or(-1));
    if (!element_count(item.shape)) fail("'{}' has no valid shape", name);
    item.strides = contiguous_strides(item.shape);
    if (entry.as<std::string>() != nullptr) continue;
    const auto* strides = entry.get<Json::Array>("strides");
    const auto* misalignment = entry.get<std::int64_t>("misalignment");
    const auto is_integer = [](const Json& value) { return value.as<std::int64_t>() != nullptr; };
    if (!strides || !misalignment || strides->size() != item.shape.size() || !std::ranges::all_of(*strides, is_integer))
      fail("'{}' has no valid strides and misalignment", name);
    std::ranges::transform(*strides, item.strides.begin(), [](const Json& value) { return *value.as<std::int64_t>(); });
    item.misalignment = *misalignment & (kVectorBytes - 1);
  }
}

Json Example::json() const {
  Json::Array entries;
  for (const Item& item : items_) {
    ArgumentSpec spec{.name = item.name, .is_tensor = item.is_tensor, .type = item.type};
    if (!item.is_tensor) spec.example = item.scalar;
    for (const std::int64_t size : item.shape) spec.shape.push_back({.fixed = size});
    if (item.misalignment == 0 && item.strides == contiguous_strides(item.shape)) {
      entries.emplace_back(to_string(spec));
    } else {
      entries.emplace_back(Json::Object{{"argument", to_string(spec)},
                                        {"misalignment", item.misalignment},
                                        {"strides", Json::Array(item.strides.begin(), item.strides.end())}});
    }
  }
  return entries;
}

std::vector<Binding> Example::bindings() const {
  std::vector<Binding> all;
  all.reserve(items_.size());
  for (const Item& item : items_) {
    void* address = reinterpret_cast<void*>(((all.size() + 1) << kAddressShift) + item.misalignment);
    all.push_back({item.type, item.is_tensor, true, item.scalar, address, item.shape, item.strides});
  }
  return all;
}

void Example::set_examples(ShapeEnv& shape_env) const {
  const std::vector<Binding> all = bindings();
  for (int i = 0; i < std::ssize(all); ++i) {
    std::vector<Expr> leaves = {all[i].is_tensor ? Expr::address(i) : Expr::scalar(i, all[i].type == f64)};
    if (!all[i].is_tensor && all[i].type == i64) leaves.push_back(Expr::scalar_size(i));
    for (int axis = 0; axis < std::ssize(all[i].shape); ++axis)
      leaves.insert(leaves.end(), {Expr::size(i, axis), Expr::stride(i, axis)});
    for (const Expr& leaf : leaves) shape_env.set_example(leaf, evaluate(leaf, all));
  }
}

bool Example::is_in_class(std::span<const PlanParameter> parameters, const Guards& guards) const {
  if (parameters.size() != items_.size()) return false;
  Variant variant;
  // A record is for one model of GPU, so the questions about the chip were answered as it answers them.
  std::ranges::remove_copy_if(guards.conditions(), std::back_inserter(variant.guards), [](const Expr& guard) {
    return std::ranges::any_of(leaves(guard), [](const Expr& leaf) {
      return leaf.fn() == Fn::multiprocessors || leaf.fn() == Fn::cluster_limit;
    });
  });
  const FlatPlan plan({.parameters = {parameters.begin(), parameters.end()},
                       .requirements = guards.shape_env().requirements(),
                       .variants = {variant}});
  const std::vector<Binding> all = bindings();
  Call call(plan, all);
  return call.inputs_fit() && call.outputs_fit() && call.select();
}

}  // namespace frit
