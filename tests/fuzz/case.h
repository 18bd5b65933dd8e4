#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/rounding.h"

// One random program with its arguments, as plain data that the shrinker can edit.
namespace frit::fuzz {

using Sizes = std::vector<std::int64_t>;

std::int64_t element_count(const Sizes& shape);

// Where a tensor's elements lie, in terms that suit any shape.
struct Layout {
  int rotation = 0;  // of the axes' order in memory
  int axis = 0;      // counted from the last, modulo the rank
  int step = 1;      // on that axis; it may be 0 or negative
  int padding = 0;   // elements after each innermost row
  int offset = 0;    // elements from an aligned address

  Sizes strides(const Sizes& shape) const;
  bool operator==(const Layout&) const = default;
};

enum class Data : std::uint8_t {
  small,             // whole numbers up to kSmall in size: many ties, and exact sums
  small_or_special,  // also -0, NaN and the infinities
  ordinary,
  any_bits,
  indices,           // in and just outside an axis of `limit`, from either end
  distinct_indices,  // likewise, but no two mean one element
};
inline constexpr int kSmall = 4;

struct Input {
  std::string name;
  DType type;
  Sizes shape;
  Data data = Data::small;
  std::uint64_t seed = 0;
  std::int64_t limit = 0;
  Layout layout;
  std::optional<double> scalar;  // set for a scalar argument, whose type is boolean, i64 or f64
  bool from_start_only = false;  // distinct indices then stay so, whatever the axis's length

  std::vector<Bits> elements() const;
};

// A named value, and what is known of how two right implementations may differ in it.
struct Value {
  std::string name;
  DType type = f32;
  Sizes shape;
  std::optional<double> whole_up_to;  // every finite element is a whole number of at most this size
  bool approximate = false;           // it may be off by the value named `name`_e
  bool loose_zero = false;            // a zero may have either sign

  int rank() const { return static_cast<int>(shape.size()); }
};

struct Statement {
  Value value;
  std::string text;
  std::string error_text;  // computes the bound on an approximate value's error
  bool updates_input = false;
};

struct Output {
  std::string name;
  std::optional<DType> type;
  Layout layout;
  std::string alias;  // the input whose memory it takes
};

struct Case {
  std::vector<Input> inputs;
  std::vector<Statement> statements;
  std::vector<Output> outputs;
  std::string arch;
  bool batch_invariant = false;
  std::uint64_t config_seed = 0;  // if not 0, configs are drawn at random
  unsigned open_axes = 0;         // if not 0, a Kernel is compiled with `?` on these axes: bit 0 is the last

  std::string text() const;
  // The same statements, returning NAME_v and NAME_e, the value and its error bound, for each approximate output.
  std::string error_text() const;
  // The last value of this name that a statement gives; null if there is none.
  const Value* find_value(const std::string& name) const;
  // Drops the statements and inputs that neither an output nor an update needs.
  void prune();
};

std::string element_text(DType type, Bits bits);

// A `frit run` command, followed by what that command cannot express.
std::string to_string(const Case& test);

}  // namespace frit::fuzz
