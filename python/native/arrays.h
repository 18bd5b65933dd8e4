#pragma once

#include <llvm/ADT/SmallVector.h>
#include <nanobind/nanobind.h>

#include <deque>
#include <optional>
#include <string_view>

#include "frit/argument.h"
#include "python/native/dlpack.h"

// From Python's numbers and arrays to arguments. What differs between frameworks is in frit/_frameworks.py.
namespace frit::python {

namespace nb = nanobind;

// How to treat arrays of one Python type.
struct ArrayType {
  nb::object type;
  nb::object framework;  // a Framework; None for a number
  nb::object begin;      // this and the next two are its methods, or None
  nb::object check;
  nb::object wrote;
  bool is_immutable = false;
  const dlpack::Exchange* exchange = nullptr;
};

// Those seen so far. References to them last.
class ArrayTypes {
 public:
  const ArrayType& of(nb::handle type);

 private:
  std::deque<ArrayType> known_;
};

inline constexpr int kHost = -1;  // in place of a GPU's ordinal

std::string_view text_of(nb::handle text);
// A bool, an int or a float; nothing for any other object.
std::optional<Argument> plain_number(std::string_view name, nb::handle value);

// One call's arguments. Its arrays are of one framework and in one place, and it keeps their memory alive.
class Arguments {
 public:
  explicit Arguments(ArrayTypes& types) : types_(types) {}

  // The name must outlast this object.
  void add(std::string_view name, nb::handle value);
  // Allocates the output with the framework, and adds it.
  void add_output(std::string_view name, DType type, std::span<const std::int64_t> shape);
  void* allocate_workspace(std::size_t bytes);
  // Lets go of the arrays, for a call that will not be made.
  void release() {
    objects_.clear();
    held_.clear();
  }

  std::span<const NamedArgument> named() const { return named_; }
  const nb::object& object(int place) const { return objects_[place]; }

  bool has_arrays() const { return first_array_.is_valid(); }
  bool needs_autograd() const { return needs_autograd_; }
  int gpu() const { return gpu_; }
  // With no arrays it is NumPy.
  const ArrayType& array_type();
  void* stream();

 private:
  TensorView borrow(std::string_view name, nb::handle array, const ArrayType& type);
  nb::object allocate(DType type, std::span<const std::int64_t> shape);

  ArrayTypes& types_;
  llvm::SmallVector<NamedArgument, 12> named_;
  llvm::SmallVector<nb::object, 12> objects_;
  llvm::SmallVector<nb::object, 12> held_;
  nb::handle first_array_;
  std::string_view first_name_;
  const ArrayType* array_type_ = nullptr;
  int gpu_ = kHost;
  bool needs_autograd_ = false;
};

}  // namespace frit::python
