#pragma once

#include <functional>
#include <map>
#include <span>

#include "tests/fuzz/case.h"
#include "tests/harness/random.h"

namespace frit::fuzz {

// The types that an operand may have.
enum class Kind : std::uint8_t { any, number, real, integer, mask };

// What a step needs of an operand.
struct Need {
  Kind kind = Kind::any;
  int least_rank = 0;
  bool may_be_approximate = false;
};

// A statement to add. In its texts `$t` is the new value, and any other `$` and a letter is looked up in `words`.
struct Draft {
  std::string text;
  std::map<char, std::string> words;
  std::optional<double> whole_up_to;
  bool loose_zero = false;
  // Bounds the error, if the value is approximate. $E is the type's epsilon, and $F its least normal number.
  std::string error;
};

// Grows a program by a statement at a time. The front end tells it each new value's type and shape, and a statement
// that the front end refuses is left out.
class Builder {
 public:
  Builder(std::uint64_t seed, bool favours_ties);

  testing::Random random;

  DType random_type(Kind kind);
  Layout random_layout(bool is_written);

  // An existing value, likely a recent one, or else a new input.
  Value pick(Need need);
  // An existing value, an input, a scalar or a literal that broadcasts against `other`.
  Value partner(const Value& other, Need need, bool may_be_scalar = true);
  Value new_input(DType type, Sizes shape, bool is_small = false);
  // Index tensors stay out of the pool, so that nothing updates them.
  Value new_indices(Sizes shape, std::int64_t limit, bool distinct);
  // A literal, or a scalar argument.
  std::string new_integer(std::int64_t number);
  bool is_input(const Value& value) const;

  std::optional<Value> add(const Draft& draft);
  // Adds `text`, which moves the elements of $a. The same text moves their error bounds.
  std::optional<Value> add_move(const Value& source, const std::string& text, std::map<char, std::string> words = {});
  // Adds a statement that stores into $t, which is `base` itself if that is an input and `in_place`, or else a copy.
  void add_store(const Value& base, bool in_place, Draft draft);

  int statement_count() const { return static_cast<int>(case_.statements.size()); }
  // Picks the outputs and the options.
  Case finish();

 private:
  Sizes random_shape(int least_rank);
  Value new_scalar(Kind kind);
  std::optional<Value> pick_if(const std::function<bool(const Value&)>& suits);
  std::optional<Value> add_named(const std::string& name, const Draft& draft, bool updates_input);
  Output random_output(const Value& value);

  bool favours_ties_;
  Sizes shape_;  // of the first input
  Case case_;
  std::vector<Value> pool_;
};

// The value, spelt so that every zero is +0 if its sign is open.
std::string with_fixed_zero(const Value& value);
// The text of the value's error bound.
std::string error_of(const Value& value);

struct Step {
  int weight;
  void (*take)(Builder&);
};
std::span<const Step> pointwise_steps();
std::span<const Step> row_steps();
std::span<const Step> selection_steps();
std::span<const Step> product_steps();
std::span<const Step> chain_steps();
std::span<const Step> ordering_steps();

// Adds an exact or approximate arithmetic operation on the two.
void combine(Builder& builder, const Value& a, const Value& b);
// A new input of small whole numbers that has this shape, or a view or a cast that has it.
std::string new_operand(Builder& builder, DType type, Sizes shape);

}  // namespace frit::fuzz
