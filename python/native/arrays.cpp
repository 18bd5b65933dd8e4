#include "python/native/arrays.h"

#include <string>

#include "python/native/constants.h"
#include "support/error.h"

namespace frit::python {
namespace {

const dlpack::Exchange* exchange_of(nb::handle type) {
  constexpr char kName[] = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  const auto* exchange = static_cast<const dlpack::Exchange*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  while (exchange != nullptr && exchange->major != dlpack::kMajorVersion) exchange = exchange->older;
  return exchange != nullptr && exchange->borrow != nullptr ? exchange : nullptr;
}

// The capsule is left unconsumed, so its own destructor gives the memory back.
dlpack::VersionedTensor read_capsule(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0) {
    return {.tensor = *static_cast<const dlpack::Tensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"))};
  }
  const auto* found = static_cast<dlpack::VersionedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
  if (found == nullptr) throw nb::python_error();
  if (found->major != dlpack::kMajorVersion) fail("an array came as DLPack {}, and frit reads 1", found->major);
  return *found;
}

int gpu_of(std::string_view name, const dlpack::Tensor& tensor) {
  if (tensor.device_type == dlpack::kCpu || tensor.device_type == dlpack::kCudaHost) return kHost;
  if (tensor.device_type == dlpack::kCuda || tensor.device_type == dlpack::kCudaManaged) return tensor.device_id;
  fail("'{}' is on neither the CPU nor a CUDA GPU: its DLPack device type is {}", name, tensor.device_type);
}

std::string place_name(int gpu) { return gpu == kHost ? "the CPU" : fmt::format("cuda:{}", gpu); }

std::string class_name(nb::handle value) { return nb::inst_name(value).c_str(); }

TensorView view_of(std::string_view name, const dlpack::Tensor& tensor) {
  try {
    return TensorView(tensor);
  } catch (const Error& error) {
    fail("'{}' cannot be used: {}", name, error.what());
  }
}

}  // namespace

const ArrayType& ArrayTypes::of(nb::handle type) {
  for (const ArrayType& known : known_) {
    if (known.type.is(type)) return known;
  }
  ArrayType found{nb::borrow(type), nb::module_::import_("frit._frameworks").attr("framework_of")(type)};
  if (!found.framework.is_none()) {
    found.begin = found.framework.attr("begin");
    found.check = found.framework.attr("check");
    found.wrote = found.framework.attr("wrote");
    found.is_immutable = nb::cast<bool>(found.framework.attr("is_immutable"));
    if (nb::cast<bool>(found.framework.attr("may_exchange"))) found.exchange = exchange_of(type);
  }
  return known_.emplace_back(std::move(found));
}

std::string_view text_of(nb::handle text) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes == nullptr) throw nb::python_error();
  return {bytes, static_cast<std::size_t>(size)};
}

std::optional<Argument> plain_number(std::string_view name, nb::handle value) {
  if (PyBool_Check(value.ptr())) return value.ptr() == Py_True;
  if (PyFloat_CheckExact(value.ptr())) return PyFloat_AsDouble(value.ptr());
  if (!PyLong_CheckExact(value.ptr())) return std::nullopt;
  int overflow = 0;
  const std::int64_t integer = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow != 0) fail("the scalar '{}' does not fit in i64", name);
  return integer;
}

void Arguments::add(std::string_view name, nb::handle value) {
  objects_.push_back(nb::borrow(value));
  if (std::optional<Argument> number = plain_number(name, value)) return named_.push_back({name, std::move(*number)});
  const ArrayType& type = types_.of(value.type());
  if (type.framework.is_none()) {
    if (std::optional<Argument> constant = constant_argument(name, value)) return named_.push_back({name, *constant});
    const nb::object plain =
        nb::module_::import_("frit._frameworks").attr("as_number")(value, std::string(name).c_str());
    return named_.push_back({name, plain_number(name, plain).value()});
  }
  if (has_arrays() && !type.framework.is(array_type_->framework)) {
    fail("'{}' is a {} and '{}' is a {}; the arrays of one call must come from one framework", first_name_,
         class_name(first_array_), name, class_name(value));
  }
  if (!has_arrays() && !type.begin.is_none()) type.begin();
  if (!type.check.is_none() && type.check(value).ptr() == Py_True) needs_autograd_ = true;
  const TensorView view = borrow(name, value, type);
  named_.push_back({name, view});
}

TensorView Arguments::borrow(std::string_view name, nb::handle array, const ArrayType& type) {
  dlpack::VersionedTensor lent{};
  nb::object true_type = nb::none();
  llvm::SmallVector<std::int64_t> true_strides;
  if (type.exchange != nullptr) {
    if (type.exchange->borrow(array.ptr(), &lent.tensor) != 0) throw nb::python_error();
  } else {
    const nb::object loan = type.framework.attr("lend")(array);
    lent = read_capsule(held_.emplace_back(loan[0]));
    true_type = loan[1];
    for (const nb::handle stride : loan[2]) true_strides.push_back(nb::cast<std::int64_t>(stride));
    if (!true_strides.empty()) lent.tensor.strides = true_strides.data();
  }
  if ((lent.flags & dlpack::kPadded) != 0) fail("'{}' has one 4-bit element in each byte, and frit needs two", name);

  const int gpu = gpu_of(name, lent.tensor);
  if (!has_arrays()) {
    first_array_ = array;
    first_name_ = name;
    array_type_ = &type;
    gpu_ = gpu;
  } else if (gpu != gpu_) {
    fail("'{}' is on {}, but '{}' is on {}", first_name_, place_name(gpu_), name, place_name(gpu));
  }

  TensorView view = view_of(name, lent.tensor);
  const bool is_writable = !type.is_immutable && (lent.flags & (dlpack::kReadOnly | dlpack::kCopied)) == 0;
  if (is_writable && true_type.is_none()) return view;
  const DType element = true_type.is_none() ? view.type() : parse_dtype(text_of(true_type)).value();
  if (is_writable) return {const_cast<void*>(view.data()), element, view.shape(), view.strides()};
  return {view.data(), element, view.shape(), view.strides()};
}

const ArrayType& Arguments::array_type() {
  if (array_type_ == nullptr) array_type_ = &types_.of(nb::module_::import_("numpy").attr("ndarray"));
  return *array_type_;
}

nb::object Arguments::allocate(DType type, std::span<const std::int64_t> shape) {
  nb::list sizes;
  for (const std::int64_t size : shape) sizes.append(size);
  const std::string_view name = dtype_name(type);
  return array_type().framework.attr("empty")(sizes, nb::str(name.data(), name.size()),
                                              has_arrays() ? first_array_ : nb::none());
}

void Arguments::add_output(std::string_view name, DType type, std::span<const std::int64_t> shape) {
  const nb::object array = objects_.emplace_back(allocate(type, shape));
  const TensorView view = borrow(name, array, types_.of(array.type()));
  // Packed elements may have come as bytes. JAX may have narrowed a 64-bit type, and the program then rounds to that.
  named_.push_back({name, TensorView(const_cast<void*>(view.data()), type == e2m1 ? type : view.type(), shape)});
}

void* Arguments::allocate_workspace(std::size_t bytes) {
  const std::int64_t shape[] = {static_cast<std::int64_t>(bytes)};
  const nb::object array = held_.emplace_back(allocate(u8, shape));
  return const_cast<void*>(borrow("the workspace", array, types_.of(array.type())).data());
}

void* Arguments::stream() {
  if (gpu_ == kHost) return nullptr;
  if (array_type_->exchange == nullptr) {
    return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(array_type_->framework.attr("stream")(gpu_)));
  }
  void* stream = nullptr;
  if (array_type_->exchange->current_stream(dlpack::kCuda, gpu_, &stream) != 0) throw nb::python_error();
  return stream;
}

}  // namespace frit::python
