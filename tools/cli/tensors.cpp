#include "tools/cli/tensors.h"

#include "support/error.h"

namespace frit::cli {
namespace {

using Role = PlanParameter::Role;

Argument scalar_argument(const ArgumentSpec& spec) {
  const Number value = spec.example.value();
  if (spec.type == boolean) return value.is_true();
  return value.is_real ? Argument(value.real) : Argument(value.integer);
}

std::vector<std::int64_t> output_shape(const PlanParameter& output, const ShapeEnv& shape_env) {
  std::vector<std::int64_t> shape;
  shape.reserve(output.shape.size());
  for (const Expr& size : output.shape) shape.push_back(shape_env.example(size).value().integer);
  return shape;
}

}  // namespace

Tensors::Tensors(const Job& job, Gpu* gpu) : gpu_(gpu) {
  for (const Input& input : job.inputs) {
    if (!input.spec.constant.empty()) arguments_.push_back({input.spec.name, Argument::Constant{input.spec.constant}});
  }
  // Inputs come first, so every size is known to be real by the time an output needs it.
  for (const PlanParameter& parameter : job.elaboration.graph.parameters) {
    if (parameter.role == Role::scalar) {
      arguments_.push_back({parameter.name, scalar_argument(job.input(parameter.name).spec)});
    } else if (parameter.role == Role::output) {
      add_tensor(parameter, output_shape(parameter, job.elaboration.shape_env), nullptr);
    } else {
      const HostTensor tensor = job.input(parameter.name).tensor();
      add_tensor(parameter, tensor.shape, tensor.data());
    }
  }
}

void Tensors::add_tensor(const PlanParameter& parameter, const std::vector<std::int64_t>& shape, const void* contents) {
  const std::optional<std::int64_t> count = element_count(shape);
  if (!count) fail("'{}' is {}, which is too large", parameter.name, describe(parameter.type, shape));
  const std::size_t bytes = byte_count(parameter.type, *count);
  Slot& slot = slots_.emplace_back(Slot{&parameter, shape, bytes});
  if (gpu_) {
    slot.on_device.emplace(*gpu_, bytes);
    if (contents) slot.on_device->upload(contents);
  } else {
    slot.on_host = contents ? std::string(static_cast<const char*>(contents), bytes) : std::string(bytes, '\0');
  }
  void* data = gpu_ ? slot.on_device->data() : slot.on_host.data();
  arguments_.push_back({parameter.name, TensorView(data, parameter.type, shape)});
}

std::vector<NamedTensor> Tensors::results() const {
  if (gpu_) gpu_->synchronise();
  std::vector<NamedTensor> results;
  for (const Slot& slot : slots_) {
    if (!slot.parameter->is_written()) continue;
    std::string bytes = gpu_ ? std::string(slot.bytes, '\0') : slot.on_host;
    if (gpu_) slot.on_device->download(bytes.data());
    results.push_back({slot.parameter->name, {slot.parameter->type, slot.shape, SharedBytes::own(std::move(bytes))}});
  }
  return results;
}

std::int64_t Tensors::bytes_moved() const {
  std::size_t bytes = 0;
  for (const Slot& slot : slots_) bytes += slot.bytes * (slot.parameter->role == Role::updated ? 2 : 1);
  return static_cast<std::int64_t>(bytes);
}

}  // namespace frit::cli
