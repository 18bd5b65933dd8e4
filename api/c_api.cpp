#include "frit/c_api.h"

#include <llvm/ADT/SmallVector.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "api/signature.h"
#include "frit/frit.h"
#include "support/dtype.h"
#include "support/error.h"

struct frit_bundle {
  frit::Bundle bundle;
};

struct frit_kernel {
  frit::Kernel kernel;
  std::vector<frit_parameter> parameters;
};

namespace frit {
namespace {

static_assert(FRIT_U64 + 1 == kAllTypes.size(), "give the new type a number in c_api.h");

// A plain array: recording that memory ran out must not need any.
thread_local char last_error[4096];

frit_status report(frit_status status, std::string_view message) noexcept {
  last_error[message.copy(last_error, sizeof last_error - 1)] = '\0';
  return status;
}

template <class Action>
frit_status attempt(Action action) {
  try {
    action();
    return FRIT_OK;
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::input) return report(FRIT_ERROR_INPUT, error.what());
    return report(error.kind() == Error::Kind::system ? FRIT_ERROR_SYSTEM : FRIT_ERROR_INTERNAL, error.what());
  } catch (const std::bad_alloc&) {
    return report(FRIT_ERROR_SYSTEM, "out of host memory");
  } catch (const std::exception& error) {
    return report(FRIT_ERROR_INTERNAL, error.what());
  }
}

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail("'{}' is null", name);
  return pointer;
}

template <class T>
std::span<const T> array_of(const T* items, std::size_t count, std::string_view name) {
  return {count == 0 ? items : required(items, name), count};
}

// The handle is null after a failure, so that a caller may always destroy it.
template <class Handle, class Make>
frit_status create(Handle** handle, std::string_view name, Make make) {
  return attempt([&] {
    *required(handle, name) = nullptr;
    *handle = new Handle(make());
  });
}

Options options_of(const frit_options* given) {
  if (given == nullptr) return {};
  constexpr std::size_t kFirstSize = offsetof(frit_options, bundle_count) + sizeof(std::size_t);
  constexpr std::size_t kLargestSize = 4096;
  if (given->struct_size < kFirstSize || given->struct_size > kLargestSize) {
    fail("the options' struct_size is {}; set it to sizeof(frit_options)", given->struct_size);
  }
  frit_options known{};
  const std::size_t shared = std::min(given->struct_size, sizeof known);
  std::memcpy(&known, given, shared);
  const std::string_view rest(reinterpret_cast<const char*>(given) + shared, given->struct_size - shared);
  constexpr std::uint64_t kFlags = FRIT_FAST | FRIT_BATCH_INVARIANT | FRIT_DENSE_ONLY;
  if ((known.flags & ~kFlags) != 0 || rest.find_first_not_of('\0') != std::string_view::npos) {
    fail("an option is set that this release of frit does not have");
  }
  Options options{.device = known.device == nullptr ? Device() : Device(known.device),
                  .fast = (known.flags & FRIT_FAST) != 0,
                  .batch_invariant = (known.flags & FRIT_BATCH_INVARIANT) != 0,
                  .dense_only = (known.flags & FRIT_DENSE_ONLY) != 0};
  for (const frit_bundle* bundle : array_of(known.bundles, known.bundle_count, "bundles")) {
    options.bundles.push_back(required(bundle, "bundles[i]")->bundle);
  }
  return options;
}

std::int32_t role_of(Parameter::Role role) {
  switch (role) {
    case Parameter::Role::scalar: return FRIT_ROLE_SCALAR;
    case Parameter::Role::input: return FRIT_ROLE_INPUT;
    case Parameter::Role::output: return FRIT_ROLE_OUTPUT;
    default: return FRIT_ROLE_UPDATED;
  }
}

Argument scalar_of(const frit_argument& given, std::size_t place) {
  if (given.data == nullptr) fail("argument {} is a scalar, and its data is null", place);
  switch (given.type) {
    case FRIT_F64: return *static_cast<const double*>(given.data);
    case FRIT_I64: return *static_cast<const std::int64_t*>(given.data);
    case FRIT_BOOL: return *static_cast<const unsigned char*>(given.data) != 0;
    default: fail("argument {} is a scalar, so its type must be FRIT_F64, FRIT_I64 or FRIT_BOOL", place);
  }
}

Argument tensor_of(const frit_argument& given, std::size_t place) {
  if (given.type < 0 || given.type > FRIT_U64) fail("argument {} has the unknown type {}", place, given.type);
  if (given.rank < 0) fail("argument {} has the rank {}", place, given.rank);
  if (given.rank > 0 && given.shape == nullptr) fail("argument {} has {} axes, and no shape", place, given.rank);
  return TensorView(const_cast<void*>(given.data), static_cast<DType>(given.type), std::span(given.shape, given.rank),
                    std::span(given.strides, given.strides == nullptr ? 0 : given.rank));
}

llvm::SmallVector<Argument, 16> arguments_of(const frit_argument* given, std::size_t count) {
  llvm::SmallVector<Argument, 16> arguments;
  for (const frit_argument& one : array_of(given, count, "arguments")) {
    arguments.push_back(one.rank == FRIT_SCALAR ? scalar_of(one, arguments.size()) : tensor_of(one, arguments.size()));
  }
  return arguments;
}

}  // namespace
}  // namespace frit

using frit::arguments_of;
using frit::attempt;
using frit::required;

const char* frit_last_error(void) { return frit::last_error; }

frit_status frit_bundle_from_file(const char* path, frit_bundle** bundle) {
  return frit::create(bundle, "bundle", [&] { return frit_bundle{frit::Bundle::from_file(required(path, "path"))}; });
}

frit_status frit_bundle_from_memory(const void* data, size_t size, frit_bundle** bundle) {
  return frit::create(bundle, "bundle",
                      [&] { return frit_bundle{frit::Bundle::from_memory(required(data, "data"), size)}; });
}

void frit_bundle_destroy(frit_bundle* bundle) { delete bundle; }

frit_status frit_compile(const char* program, const char* const* signature, size_t count, const frit_options* options,
                         frit_kernel** kernel) {
  return frit::create(kernel, "kernel", [&] {
    std::vector<frit::NamedType> types;
    for (const char* entry : frit::array_of(signature, count, "signature")) {
      types.push_back(frit::split_named_type(required(entry, "signature[i]")));
    }
    frit_kernel made{frit::Program(required(program, "program"), frit::options_of(options)).compile(types)};
    for (const auto& [name, role, type, rank] : made.kernel.parameters()) {
      made.parameters.push_back({name.c_str(), frit::role_of(role), static_cast<frit_dtype>(type), rank});
    }
    return made;
  });
}

void frit_kernel_destroy(frit_kernel* kernel) { delete kernel; }

frit_status frit_kernel_parameters(const frit_kernel* kernel, const frit_parameter** parameters, size_t* count) {
  return attempt([&] {
    *required(parameters, "parameters") = required(kernel, "kernel")->parameters.data();
    *required(count, "count") = kernel->parameters.size();
  });
}

frit_status frit_kernel_output_shape(const frit_kernel* kernel, const frit_argument* arguments, size_t count,
                                     size_t parameter, int64_t* shape) {
  return attempt([&] {
    const std::vector<frit::Output> outputs =
        required(kernel, "kernel")->kernel.outputs(arguments_of(arguments, count));
    const size_t first = kernel->parameters.size() - outputs.size();
    if (parameter < first || parameter >= kernel->parameters.size()) {
      frit::fail("parameter {} is not an output: the kernel has {} inputs, then {} outputs", parameter, first,
                 outputs.size());
    }
    const std::vector<int64_t>& sizes = outputs[parameter - first].shape;
    if (!sizes.empty()) std::copy(sizes.begin(), sizes.end(), required(shape, "shape"));
  });
}

frit_status frit_kernel_workspace_bytes(const frit_kernel* kernel, const frit_argument* arguments, size_t count,
                                        size_t* bytes) {
  return attempt([&] {
    *required(bytes, "bytes") = required(kernel, "kernel")->kernel.workspace_bytes(arguments_of(arguments, count));
  });
}

frit_status frit_kernel_launch(const frit_kernel* kernel, const frit_argument* arguments, size_t count, void* stream,
                               void* workspace, size_t workspace_bytes) {
  return attempt([&] {
    required(kernel, "kernel")->kernel.launch(arguments_of(arguments, count), {stream, workspace, workspace_bytes});
  });
}
