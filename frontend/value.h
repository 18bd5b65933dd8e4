#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/graph.h"

// What an expression stands for while a program is elaborated.
namespace frit::frontend {

struct Closure;
struct PairCall;
struct Primitive;
struct Statement;
class Value;

struct None {};
struct Ellipsis {};

__extension__ using Int128 = __int128;

// A number that the host works out.
struct Scalar {
  Expr expr;
  DType type = i64;  // or boolean or f64
  // An integer constant outside i64, such as a u64 mask. `expr` then holds only its low 64 bits.
  std::optional<Int128> wide;

  // `expr`, for a use that has no room for a wide constant.
  const Expr& as_i64() const;

  static Scalar integer(Int128 value);
  static Scalar truth(Expr condition) { return {std::move(condition), boolean}; }
};

// `node` has the type `type` or, if that is a narrow float, may hold the value unrounded as f32.
struct Tensor {
  const Node* node;
  DType type;
  bool is_named = false;                 // see named() in gradients.h
  std::shared_ptr<const PairCall> pair;  // see spellings.h

  const Shape& shape() const { return node->shape; }
  int rank() const { return node->rank(); }
};

class Sequence {
 public:
  enum class Kind : std::uint8_t { tuple, list, slice };

  explicit Sequence(std::vector<Value> items, Kind kind = Kind::tuple);

  bool is_selection = false;  // a pair whose items are also .values and .indices

  Kind kind() const { return kind_; }
  const std::vector<Value>& items() const { return *items_; }
  int weight() const { return weight_; }  // its items, and theirs

 private:
  std::shared_ptr<const std::vector<Value>> items_;
  Kind kind_;
  int weight_ = 0;
  int depth_ = 1;
};

// A prefix such as `np.` or `F.`, which says whose spelling follows.
enum class Module : std::uint8_t { numpy, torch, functional };

// One of the three pointers is set.
struct Function {
  std::string_view name;
  const Primitive* primitive = nullptr;
  const Statement* library = nullptr;
  const Closure* closure = nullptr;
  Module module = Module::numpy;
  bool is_method = false;
};

class Value {
 public:
  using Variant = std::variant<None, Ellipsis, Scalar, Tensor, Sequence, std::string_view, DType, Module, Function>;

  Value() = default;
  template <class T>
  requires std::is_constructible_v<Variant, T> Value(T value) : variant_(std::move(value)) {}

  template <class T>
  const T* get() const {
    return std::get_if<T>(&variant_);
  }
  template <class T>
  bool is() const {
    return get<T>() != nullptr;
  }
  bool has_kind_of(const Value& other) const { return variant_.index() == other.variant_.index(); }
  bool is_numeric() const { return is<Scalar>() || is<Tensor>(); }

  // The items of a tuple or a list; null for anything else.
  const std::vector<Value>* items() const;
  // Those items, or else the value alone.
  std::span<const Value> one_or_many() const;

  // These fail, saying what was expected, on a value of another kind.
  void expect_numeric() const;
  DType element_type() const;
  DType as_type() const;
  const Expr& as_integer(std::string_view what) const;

  // For messages: "a tensor of f16", "None".
  std::string describe() const;

 private:
  Variant variant_;
};

// The tuple of a shape's extents.
Value shape_tuple(const Shape& shape);

}  // namespace frit::frontend
