#include "codegen/signature.h"

#include <algorithm>
#include <utility>

#include "support/error.h"

namespace frit {
namespace {

// What every supported driver and GPU accepts.
constexpr int kMaxParameterBytes = 4096;

}  // namespace

std::string_view c_type(DType type) { return dtype_name(type); }

Signature::Signature(const Graph& graph, const Memory& memory, Writer& writer)
    : graph_(graph), memory_(memory), writer_(writer) {
  for (const PlanParameter& parameter : graph.parameters) names_.push_back(writer.fresh_for(parameter.name));
}

const std::string& Signature::pointer(int parameter) {
  auto [entry, is_new] = pointers_.try_emplace(parameter);
  if (is_new) {
    const PlanParameter& tensor = graph_.parameters[parameter];
    const std::string& name = names_[parameter];
    entry->second = {{u64, memory_.buffers[parameter].address},
                     name,
                     fmt::format("{}{}* {}", tensor.is_written() ? "" : "const ", c_type(tensor.type), name)};
  }
  return entry->second.name;
}

const std::string& Signature::host_value(const Expr& value, DType type) {
  auto [entry, is_new] = values_.try_emplace({value, type});
  if (is_new) {
    const bool is_argument = value.fn() == Fn::scalar;
    const std::string name = is_argument ? std::exchange(names_[value.parameter()],
                                                         writer_.fresh_for(graph_.parameters[value.parameter()].name))
                                         : writer_.fresh("n");
    entry->second = {{type, value}, name, fmt::format("{} {}", c_type(type), name)};
    if (is_argument) return entry->second.name;
    std::vector<std::string> names = graph_.parameter_names();
    for (std::string& parameter : names) parameter = identifier(parameter);
    entry->second.declaration += fmt::format(" /* {} */", to_string(value, names));
  }
  return entry->second.name;
}

std::vector<const Signature::Entry*> Signature::ordered() const {
  std::vector<const Entry*> entries;
  for (const auto& [key, entry] : values_) entries.push_back(&entry);
  std::sort(entries.begin(), entries.end(), [](const Entry* a, const Entry* b) {
    return std::pair(dtype_bits(b->argument.type), a->name) < std::pair(dtype_bits(a->argument.type), b->name);
  });
  for (auto pointer = pointers_.rbegin(); pointer != pointers_.rend(); ++pointer)
    entries.insert(entries.begin(), &pointer->second);
  return entries;
}

std::vector<KernelArgument> Signature::arguments() const {
  std::vector<KernelArgument> arguments;
  std::int64_t bytes = 0;
  for (const Entry* entry : ordered()) {
    arguments.push_back(entry->argument);
    bytes += byte_count(entry->argument.type);
  }
  if (bytes > kMaxParameterBytes) {
    fail(
        "the program's {} tensors, with their strides and its scalars, need {} bytes of kernel parameters, and the "
        "limit is {}",
        pointers_.size(), bytes, kMaxParameterBytes);
  }
  return arguments;
}

std::vector<std::string> Signature::declarations() const {
  std::vector<std::string> declarations;
  for (const Entry* entry : ordered()) declarations.push_back(entry->declaration);
  return declarations;
}

}  // namespace frit
