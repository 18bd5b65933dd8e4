#include "tests/fuzz/builder.h"

#include <algorithm>
#include <cmath>

#include "support/text.h"
#include "tests/fuzz/fuzz.h"

namespace frit::fuzz {
namespace {

constexpr std::int64_t kMaxElements = 300'000;

bool is_kind(DType type, Kind kind) {
  switch (kind) {
    case Kind::number: return type != boolean;
    case Kind::real: return is_float(type);
    case Kind::integer: return is_integer(type);
    case Kind::mask: return type == boolean;
    default: return true;
  }
}

bool meets(const Value& value, Need need) {
  return is_kind(value.type, need.kind) && value.rank() >= need.least_rank &&
         (need.may_be_approximate || !value.approximate);
}

bool broadcast_together(const Sizes& a, const Sizes& b) {
  for (auto x = a.rbegin(), y = b.rbegin(); x != a.rend() && y != b.rend(); ++x, ++y) {
    if (*x != *y && *x != 1 && *y != 1) return false;
  }
  return true;
}

std::string expand(const std::string& text, const std::map<char, std::string>& words) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) result += text[i] == '$' ? words.at(text[++i]) : text.substr(i, 1);
  return result;
}

}  // namespace

std::string with_fixed_zero(const Value& value) { return value.loose_zero ? "(" + value.name + " + 0)" : value.name; }

std::string error_of(const Value& value) { return value.approximate ? value.name + "_e" : "0"; }

Builder::Builder(std::uint64_t seed, bool favours_ties) : random(seed), favours_ties_(favours_ties) {
  shape_ = random_shape(0);
}

DType Builder::random_type(Kind kind) {
  while (true) {
    const DType type = random.percent(55) ? random.among({f32, f32, bf16, bf16, f16, i32}) : random.among(kAllTypes);
    if (is_kind(type, kind)) return type;
    if (kind == Kind::mask) return boolean;
  }
}

Sizes Builder::random_shape(int least_rank) {
  const auto awkward = [&] { return random.among({1, 1, 2, 2, 3, 4, 5, 7, 8, 9, 16, 17, 32, 33}); };
  const int style = random.below(100);
  Sizes shape;
  if (style < 7) {
    shape = {random.between(1, 3), random.among({2048, 4096, 4099, 5120, 7168, 16384, 20001, 40960, 70000})};
  } else if (style < 12) {
    shape = {random.among({300, 1024, 2049, 5000}), random.among({1, 2, 3, 8, 16, 24})};
  } else if (style < 17) {
    shape = {random.among({64, 100, 128, 130, 256}), random.among({64, 96, 128, 129, 256})};
  } else {
    shape.resize(random.among({0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4}));
    for (std::int64_t& size : shape) size = awkward();
    if (!shape.empty() && random.percent(65)) {
      shape.back() = random.among({8, 16, 24, 31, 40, 64, 72, 100, 127, 128, 144, 256, 257, 384, 512, 1000, 1024});
    }
    while (element_count(shape) > 20'000) {
      std::int64_t& largest = *std::max_element(shape.begin(), shape.end() - 1);
      largest = (largest + 1) / 2;
    }
    if (!shape.empty() && random.percent(4)) shape[random.below(shape.size())] = 0;
  }
  while (std::ssize(shape) < least_rank) shape.insert(shape.begin(), random.between(1, 3));
  return shape;
}

Layout Builder::random_layout(bool is_written) {
  Layout layout;
  if (random.percent(70)) return layout;
  if (random.percent(25)) layout.rotation = 1 + random.below(2);
  if (random.percent(45)) layout.padding = random.among({1, 3, 8, 16, 64});
  if (random.percent(35)) layout.offset = random.among({1, 2, 3, 4, 8});
  if (random.percent(40)) {
    layout.axis = random.below(3);
    layout.step = random.among({-1, -1, 2, -3, is_written ? 2 : 0, is_written ? -1 : 0});
  }
  return layout;
}

Value Builder::new_input(DType type, Sizes shape, bool is_small) {
  Input input{fmt::format("x{}", case_.inputs.size()), type, std::move(shape)};
  input.data = random.percent(favours_ties_ ? 60 : 30) ? random.among({Data::small, Data::small_or_special})
                                                       : random.among({Data::ordinary, Data::any_bits});
  if (is_small) input.data = random.percent(85) ? Data::small : Data::small_or_special;
  input.seed = random.bits();
  input.layout = random_layout(false);
  Value value{input.name, type, input.shape};
  if (input.data <= Data::small_or_special || type == boolean) value.whole_up_to = kSmall;
  case_.inputs.push_back(std::move(input));
  return pool_.emplace_back(value);
}

Value Builder::new_indices(Sizes shape, std::int64_t limit, bool distinct) {
  const DType type = distinct || random.percent(80) ? random.among({i32, i64}) : random_type(Kind::integer);
  const Input& input = case_.inputs.emplace_back(Input{fmt::format("x{}", case_.inputs.size()), type, std::move(shape),
                                                       distinct ? Data::distinct_indices : Data::indices, random.bits(),
                                                       limit, random_layout(distinct)});
  return {input.name, type, input.shape};
}

std::string Builder::new_integer(std::int64_t number) {
  if (random.percent(50)) return fmt::format("({})", number);
  const std::string name = fmt::format("s{}", case_.inputs.size());
  return case_.inputs.emplace_back(Input{.name = name, .type = i64, .scalar = static_cast<double>(number)}).name;
}

Value Builder::new_scalar(Kind kind) {
  const DType type = kind == Kind::mask ? boolean : kind == Kind::integer || random.percent(45) ? i64 : f64;
  const double number =
      type == boolean ? random.below(2)
      : type == i64
          ? random.among({0, 1, 1, 2, 3, 4, 7, 8, 33, 100, -1, -2, -5})
          : random.among({0.0, -0.0, 1.0, 0.5, 0.1, -2.0, 3.0, 448.0, 1e-6, 1e30, 1e-40, HUGE_VAL, -HUGE_VAL});
  Value value{.type = type};
  if (number == std::floor(number)) value.whole_up_to = std::fabs(number);
  if (type != boolean && random.percent(65)) {
    value.name = type == f64 ? fmt::format("({:#})", number) : fmt::format("({})", number);
  } else {
    value.name = fmt::format("s{}", case_.inputs.size());
    case_.inputs.push_back({.name = value.name, .type = type, .scalar = number});
  }
  return value;
}

std::optional<Value> Builder::pick_if(const std::function<bool(const Value&)>& suits) {
  std::optional<Value> found;
  for (auto value = pool_.rbegin(); value != pool_.rend(); ++value) {
    if (!suits(*value)) continue;
    found = *value;
    if (random.percent(65)) break;
  }
  return found;
}

Value Builder::pick(Need need) {
  if (std::optional<Value> found = pick_if([&](const Value& value) { return meets(value, need); })) return *found;
  const DType type = random_type(need.kind);
  return new_input(type, std::ssize(shape_) >= need.least_rank ? shape_ : random_shape(need.least_rank));
}

Value Builder::partner(const Value& other, Need need, bool may_be_scalar) {
  if (may_be_scalar && random.percent(need.kind == Kind::mask ? 8 : 25)) return new_scalar(need.kind);
  const auto suits = [&](const Value& value) {
    return value.name != other.name && meets(value, need) && broadcast_together(value.shape, other.shape);
  };
  if (const std::optional<Value> found = random.percent(60) ? pick_if(suits) : std::nullopt) return *found;
  Sizes shape = other.shape;
  if (random.percent(40)) {
    shape.erase(shape.begin(), shape.begin() + random.below(shape.size() + 1));
    if (!shape.empty() && random.percent(50)) shape[random.below(shape.size())] = 1;
  } else if (!shape.empty() && random.percent(30)) {
    std::int64_t& size = shape[random.below(shape.size())];
    if (size == 1) size = random.among({2, 5, 8});
  }
  const bool same_type = is_kind(other.type, need.kind) && random.percent(50);
  return new_input(same_type ? other.type : random_type(need.kind), shape);
}

bool Builder::is_input(const Value& value) const {
  return std::any_of(case_.inputs.begin(), case_.inputs.end(),
                     [&](const Input& input) { return input.name == value.name; });
}

std::optional<Value> Builder::add_named(const std::string& name, const Draft& draft, bool updates_input) {
  std::map<char, std::string> words = draft.words;
  words['t'] = name;
  Statement statement{.value = {name}, .text = expand(draft.text, words), .updates_input = updates_input};
  Value& value = statement.value;

  Case trial = case_;
  trial.statements.push_back(statement);
  trial.statements.push_back({{"probe"}, "probe = " + name});
  trial.outputs = {{"probe"}};
  trial.prune();
  if (!infer(trial, value) || element_count(value.shape) > kMaxElements || value.rank() > 5) return std::nullopt;

  value.approximate = !draft.error.empty();
  if (value.approximate && !is_float(value.type)) return std::nullopt;
  value.loose_zero = draft.loose_zero && is_float(value.type);
  // Integer arithmetic may have wrapped.
  if (draft.whole_up_to && is_float(value.type) && !value.approximate) {
    value.whole_up_to = std::max<double>(*draft.whole_up_to, kSmall);
  }
  if (value.type == boolean) value.whole_up_to = kSmall;
  words['E'] = value.type == f64 ? "2.0**-52" : "2.0**-23";
  words['F'] = value.type == f64 ? "2.0**-1022" : "2.0**-126";
  statement.error_text = expand(draft.error, words);
  case_.statements.push_back(statement);
  std::erase_if(pool_, [&](const Value& old) { return old.name == name; });
  return pool_.emplace_back(value);
}

std::optional<Value> Builder::add(const Draft& draft) {
  return add_named(fmt::format("t{}", case_.statements.size()), draft, false);
}

std::optional<Value> Builder::add_move(const Value& source, const std::string& text,
                                       std::map<char, std::string> words) {
  Draft draft{.whole_up_to = source.whole_up_to, .loose_zero = source.loose_zero};
  words['a'] = error_of(source);
  if (source.approximate) draft.error = "$t_e = " + expand(text, words);
  words['a'] = source.name;
  draft.text = "$t = " + expand(text, words);
  return add(draft);
}

void Builder::add_store(const Value& base, bool in_place, Draft draft) {
  draft.loose_zero = draft.loose_zero || base.loose_zero;
  if (!in_place || !is_input(base)) {
    draft.text = fmt::format("$t = {}\n{}", base.name, draft.text);
    add(draft);
    return;
  }
  for (Input& input : case_.inputs) {
    if (input.name == base.name && input.layout.step == 0) input.layout.step = 1;
  }
  add_named(base.name, draft, true);
}

Output Builder::random_output(const Value& value) {
  Output output{value.name, std::nullopt, random_layout(true)};
  if (random.percent(20)) output.type = random_type(value.approximate ? Kind::real : Kind::any);
  if (!random.percent(15)) return output;
  for (const Input& input : case_.inputs) {
    const auto takes_it = [&](const Output& other) { return other.alias == input.name; };
    const bool is_free = !input.scalar && input.layout.step != 0 && case_.find_value(input.name) == nullptr &&
                         std::none_of(case_.outputs.begin(), case_.outputs.end(), takes_it);
    if (is_free && input.shape == value.shape && (is_float(input.type) || !value.approximate)) {
      return {value.name, input.type, {}, input.name};
    }
  }
  return output;
}

Case Builder::finish() {
  // From the last statement back, most of those that nothing needs yet become outputs, and a few of the others.
  for (auto statement = case_.statements.rbegin(); statement != case_.statements.rend(); ++statement) {
    Case live = case_;
    live.prune();
    const int chance = live.statements.empty() ? 100 : live.find_value(statement->value.name) == nullptr ? 75 : 10;
    if (!statement->updates_input && case_.outputs.size() < 4 && random.percent(chance)) {
      case_.outputs.push_back(random_output(statement->value));
    }
  }
  case_.prune();
  case_.arch = random.among({"sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_89", "sm_90", "sm_90", "sm_90", "sm_90",
                             "sm_100", "sm_103", "sm_110", "sm_120", "sm_120", "sm_121", "sm_75", "sm_80"});
  case_.batch_invariant = random.percent(8);
  // A Kernel costs a compile for each of its variants, and long programs have many.
  if (case_.statements.size() <= 4 && random.percent(4)) {
    case_.open_axes = random.among({0b1110, 0b1110, 0b0010, 0b1111});
  }
  if (random.percent(60)) case_.config_seed = random.bits();
  return case_;
}

Case generate(Family family, std::uint64_t seed) {
  Builder builder(seed * 3 + static_cast<int>(family), family == Family::selection || family == Family::ordering);
  const std::span<const Step> families[] = {pointwise_steps(), row_steps(),      selection_steps(),
                                            product_steps(),   ordering_steps(), chain_steps()};
  // One chain is as much work as several other steps.
  const int length = family == Family::chains ? builder.random.among({1, 1, 1, 2, 3})
                                              : builder.random.among({1, 2, 3, 3, 4, 4, 5, 6, 8, 12});
  const int own_step = builder.random.below(length);
  while (builder.statement_count() < length) {
    const bool own = builder.statement_count() == own_step || builder.random.percent(25);
    const auto steps = families[own ? static_cast<int>(family) : builder.random.below(static_cast<int>(family) + 1)];
    int total = 0;
    for (const Step& step : steps) total += step.weight;
    int ticket = builder.random.below(total);
    std::find_if(steps.begin(), steps.end(), [&](const Step& step) {
      return (ticket -= step.weight) < 0;
    })->take(builder);
  }
  Case made = builder.finish();
  // Each unknown length that is sorted multiplies the variants by tens.
  if (family >= Family::ordering && made.open_axes != 0) made.open_axes = made.statements.size() == 1 ? 0b0010 : 0;
  return made;
}

}  // namespace frit::fuzz
