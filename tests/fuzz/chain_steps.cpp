// A product, work on its rows, and a second product. The scores are exact, since operands are small whole numbers.
//
// In the texts, $t_s is the scores, $t_m the mask, $t_w the weights and $t_u the values. $T is the type that weights
// are rounded to.

#include <fmt/core.h>

#include <algorithm>

#include "support/text.h"
#include "tests/fuzz/builder.h"

namespace frit::fuzz {
namespace {

// The sizes of a chain, and its opening statements, which give the operands $t_q, $t_k and $t_u.
struct Chain {
  DType type;
  Sizes batch;
  std::int64_t queries, keys, depth, width;
  std::string text;

  Sizes with_batch(std::int64_t rows, std::int64_t columns) const {
    Sizes shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  }

  Draft draft(const std::string& rest, const std::string& error = "") const {
    return {.text = text + rest, .words = {{'T', std::string(dtype_name(type))}}, .loose_zero = true, .error = error};
  }
};

// Some axes become 1, and some leading ones go.
Sizes thinned(Builder& builder, Sizes batch) {
  for (std::int64_t& size : batch) size = builder.random.percent(40) ? 1 : size;
  if (builder.random.percent(20)) batch.erase(batch.begin(), batch.begin() + builder.random.below(batch.size() + 1));
  return batch;
}

std::string small_input(Builder& builder, DType type, Sizes batch, const Sizes& last) {
  batch.insert(batch.end(), last.begin(), last.end());
  return builder.new_input(type, batch, true).name;
}

// Makes keys or values of a given width. Both have one batch, and one table if they are paged.
std::function<std::string(std::int64_t)> key_source(Builder& builder, Chain& chain) {
  Sizes batch = builder.random.percent(50) ? thinned(builder, chain.batch) : chain.batch;
  const DType type = chain.type, stored = builder.random.percent(20) ? builder.random.among({e4m3, e5m2, i8}) : type;
  const auto widened = [&builder, type, stored](const std::string& text) {
    if (stored == type) return text;
    const std::string scale = builder.random.percent(60) ? " * " + small_input(builder, f32, {}, {1}) : "";
    return fmt::format("{}({}{})", dtype_name(type), text, scale);
  };
  if (builder.random.percent(70)) {
    batch.push_back(chain.keys);
    return [=, &builder](std::int64_t width) {
      Sizes shape = batch;
      shape.push_back(width);
      return widened(new_operand(builder, stored, shape));
    };
  }
  const std::int64_t page = builder.random.among({1, 4, 16, 16, 24, 64}), pages = (chain.keys + page - 1) / page;
  chain.keys = pages * page;
  batch.push_back(pages);
  const std::string table = builder.new_indices(batch, 11, false).name;
  return [=, &builder](std::int64_t width) {
    const std::string cache = small_input(builder, stored, {}, {11, page, width});
    return fmt::format("{0}.reshape(*{1}.shape[:-1], {1}.shape[-1] * {2}.shape[1], {2}.shape[2])",
                       widened(fmt::format("{}[{}]", cache, table)), table, cache);
  };
}

Chain start_chain(Builder& builder) {
  testing::Random& random = builder.random;
  const auto head_size = [&] {
    return random.percent(75) ? random.among({16, 32, 64, 64, 64, 128}) : random.among({1, 8, 20, 40, 80, 192, 256});
  };
  Chain chain{.type = random.among({bf16, f16})};
  chain.batch.resize(random.among({0, 0, 1, 1, 2, 2}));
  for (std::int64_t& size : chain.batch) size = random.among({1, 2, 2, 3, 4});
  const bool decodes = random.percent(35);
  chain.queries = decodes ? random.among({1, 1, 1, 2, 5, 16}) : random.among({0, 17, 33, 64, 65, 100, 128, 130, 260});
  chain.keys = decodes && random.percent(50) ? random.among({520, 1024, 2100})
                                             : random.among({1, 5, 16, 63, 64, 65, 128, 129, 200, 256, 333});
  if (!decodes && chain.queries != 0 && random.percent(35)) chain.keys = chain.queries;
  chain.depth = head_size();
  chain.width = random.percent(70) ? chain.depth : head_size();
  const bool values_are_keys = random.percent(12);
  if (values_are_keys && decodes && random.percent(30)) std::tie(chain.depth, chain.width) = std::pair(576, 512);
  // The evaluator's time goes with this count.
  while (!chain.batch.empty() && element_count(chain.with_batch(chain.queries + 8, chain.keys)) * chain.depth > 1 << 23)
    chain.batch.pop_back();

  const std::string q = new_operand(builder, chain.type, chain.with_batch(chain.queries, chain.depth));
  const auto source = key_source(builder, chain);
  const std::string k = source(chain.depth);
  const std::string v = values_are_keys ? fmt::format("$t_k[..., :{}]", chain.width) : source(chain.width);
  if (values_are_keys) chain.width = std::min(chain.width, chain.depth);
  chain.text = fmt::format("$t_q = {}\n$t_k = {}\n$t_u = {}\n", q, k, v) +
               "$t_i = arange($t_q.shape[-2])[:, None]\n$t_j = arange($t_k.shape[-2])\n";
  return chain;
}

// In terms of the queries' places $t_i and the keys' $t_j.
std::string simple_mask(Builder& builder, const Chain& chain) {
  testing::Random& random = builder.random;
  const auto number = [&](std::int64_t least, std::int64_t most) {
    return builder.new_integer(random.between(least, most));
  };
  // Some are negative, and some pass the last key.
  const auto places = [&](std::int64_t rows) {
    Sizes shape = thinned(builder, chain.batch);
    shape.insert(shape.end(), {rows, 1});
    return fmt::format(fmt::runtime(random.percent(70) ? "abs({})" : "{}"),
                       builder.new_indices(shape, chain.keys, false).name);
  };
  switch (random.below(12)) {
    case 0:
    case 1: return random.among({"$t_j <= $t_i", "$t_i >= $t_j", "$t_j < $t_i", "~($t_j > $t_i)", "$t_j >= $t_i"});
    case 2: return "$t_j <= $t_i + ($t_k.shape[-2] - $t_q.shape[-2])";
    case 3: return "$t_j - $t_i <= " + number(-70, 140);
    case 4:
      return fmt::format(fmt::runtime(random.among({"abs($t_i - $t_j) < {}", "$t_i - $t_j < {}"})), number(0, 140));
    case 5:
      return fmt::format(fmt::runtime(random.among({"$t_i // {0} == $t_j // {0}", "($t_i - $t_j) % {0} == 0"})),
                         number(1, 90));
    case 6: return "$t_j < " + places(1);
    case 7: return fmt::format(fmt::runtime(random.among({"$t_j >= {}", "$t_j <= {} + $t_i"})), places(1));
    case 8: return "$t_j <= " + places(chain.queries);
    case 9: {
      // Documents, whose numbers mostly rise.
      const std::string noise = small_input(builder, i32, {}, {std::max(chain.queries, chain.keys)});
      return fmt::format("($t_i + {0}[$t_i]) // {1} == ($t_j + {0}[$t_j]) // {1}", noise, number(20, 150));
    }
    case 10: return small_input(builder, boolean, thinned(builder, chain.batch), {1, chain.keys});
    default: return small_input(builder, boolean, thinned(builder, chain.batch), {chain.queries, chain.keys});
  }
}

std::string mask_statement(Builder& builder, const Chain& chain) {
  std::string mask = simple_mask(builder, chain);
  for (int parts = 1; parts < 3 && builder.random.percent(30); ++parts) {
    const char* const connective = builder.random.among({"&", "&", "&", "|"});
    mask = fmt::format("({}) {} ({})", mask, connective, simple_mask(builder, chain));
  }
  return "$t_m = " + mask + "\n";
}

// Each step is correctly rounded.
std::string score_statement(Builder& builder, const Chain& chain) {
  const char* const scale = builder.random.among({"* 0.02", "* 0.02", "/ 16", "* -0.05", ""});
  std::string text = fmt::format("$t_s = $t_q @ $t_k.mT {}", scale);
  switch (builder.random.below(10)) {
    case 0:
      text += " + " + small_input(builder, chain.type, thinned(builder, chain.batch), {chain.queries, chain.keys});
      break;
    case 1: text += " + " + small_input(builder, f32, thinned(builder, chain.batch), {1, chain.keys}); break;
    case 2: text += " - abs($t_i - $t_j) / 32 * " + small_input(builder, f32, chain.batch, {1, 1}); break;
    case 3: text += "\n$t_s = clip($t_s, -3, 3)"; break;
    default: break;
  }
  return text + "\n";
}

// A bound for each row on what f32 adds to the relative error of a weight, and of a sum of the keys.
constexpr const char* kRowError =
    "$t_r = (len($t_j) + 64 + 8*max(where(isfinite($t_s), abs(f32($t_s)), 0), -1, keepdims=True))*$E\n";

// Each side may round a weight another way: before it is normalised, or after. Its last term is for subnormals.
std::string weighted_error(const Chain& chain, const std::string& mask) {
  return kRowError + fmt::format("$t_e = weighted_sum(f32(abs($t_w))*({} + $t_r) + 2.0**-24, f32(abs($t_u)), {})",
                                 chain.type == bf16 ? "2.0**-7" : "2.0**-10", mask);
}

// A value that is not finite leaves no bound, since its tile may be skipped. But a weight of NaN must give NaN.
constexpr const char* kNanWeights = "\n$t_e = where(any(isnan($t_w) & $t_m, -1, keepdims=True), 0, $t_e)";

void add_result(Builder& builder, const Draft& draft) {
  const std::optional<Value> result = builder.add(draft);
  if (!result) return;
  if (builder.random.percent(25)) combine(builder, *result, builder.partner(*result, {}));
  if (result->rank() > 2 && builder.random.percent(20)) builder.add_move(*result, "swapaxes($a, -2, -3)");
}

void attention(Builder& builder) {
  const Chain chain = start_chain(builder);
  const bool is_masked = builder.random.percent(80), is_relaxed = builder.random.percent(70);
  std::string text = score_statement(builder, chain);
  if (is_masked) text += mask_statement(builder, chain) + "$t_s = where($t_m, $t_s, -inf)\n";
  switch (builder.random.below(12)) {
    case 0: text += "$t_w = sigmoid($t_s)\n"; break;
    case 1: text += "$t_w = exp($t_s - logsumexp($t_s, -1, keepdims=True))\n"; break;
    case 2:  // with a sink
      text += "$t_a = maximum(max($t_s, -1, keepdims=True), 2)\n$t_w = exp($t_s - $t_a)\n";
      text += "$t_w = $t_w / (sum($t_w, -1, keepdims=True) + exp(2 - $t_a))\n";
      break;
    default: text += "$t_w = softmax($t_s)\n";
  }
  const std::string mask = is_masked && is_relaxed ? "$t_m" : "None";
  text += is_relaxed ? "$t = weighted_sum($t_w, $t_u, " + mask + ")" : "$t = $T($t_w) @ $t_u";
  add_result(builder, chain.draft(text, weighted_error(chain, mask) + (is_masked ? kNanWeights : "")));
}

// The library's function, whose weights only the error's text spells out.
void library_attention(Builder& builder) {
  const Chain chain = start_chain(builder);
  const int style = builder.random.below(4);
  std::string text = style == 0 ? "$t_m = $t_j <= $t_i\n" : mask_statement(builder, chain);
  text += fmt::format("$t = scaled_dot_product_attention($t_q, $t_k, $t_u, {}, scale=0.03, enable_gqa={})",
                      style == 0   ? "is_causal=True"
                      : style == 1 ? "where($t_m, 0.0, -inf)"
                                   : "$t_m",
                      builder.random.percent(50) ? "$t_k.ndim > 2" : "False");
  const std::string weights = "$t_s = where($t_m, $t_q @ $t_k.mT * 0.03, -inf)\n$t_w = softmax($t_s)\n";
  add_result(builder, chain.draft(text, weights + weighted_error(chain, "$t_m") + kNanWeights));
}

// Whole weights up to 64, as in a two-layer MLP or in attention's gradient. Both sums are then exact in any order.
void exact_chain(Builder& builder) {
  const Chain chain = start_chain(builder);
  std::string text = "$t_s = $t_q @ $t_k.mT\n$t_w = ";
  switch (builder.random.below(7)) {
    case 0: text += "clip($t_s + " + small_input(builder, chain.type, {}, {chain.keys}) + ", 0, 64)"; break;
    case 1: text += "clip($t_s - max($t_s, -1, keepdims=True) + 64, 0, 64)"; break;
    case 2: text += "clip($t_s + sum(clip($t_s, -1, 1), -1, keepdims=True), -64, 64)"; break;
    case 3: {
      const std::string other = new_operand(builder, chain.type, chain.with_batch(chain.queries, chain.width));
      text += fmt::format("clip($t_s, 0, 8) * clip({} @ $t_u.mT, -8, 8)", other);
      break;
    }
    default: text += "minimum(relu($t_s), 64)";
  }
  const bool is_masked = builder.random.percent(50);
  text += "\n" + (is_masked ? mask_statement(builder, chain) : "");
  if (is_masked && builder.random.percent(60)) {
    // A value that is not finite may be skipped with its tile.
    return add_result(
        builder, chain.draft(text + "$t = weighted_sum($t_w, $t_u, $t_m)", "$t_e = 0*weighted_sum($t_w, $t_u, $t_m)"));
  }
  if (is_masked) text += "$t_w = where($t_m, $t_w, 0)\n";
  Draft draft = chain.draft(text + (builder.random.percent(15) ? "$t = $T($t_w).mT @ $t_q" : "$t = $T($t_w) @ $t_u"));
  draft.whole_up_to = 64.0 * 32 * static_cast<double>(std::max(chain.keys, chain.queries));
  add_result(builder, draft);
}

// A row reduction of a product, alone or beside attention.
void reduced_scores(Builder& builder) {
  const Chain chain = start_chain(builder);
  std::string text = score_statement(builder, chain) + mask_statement(builder, chain);
  if (builder.random.percent(30)) {
    const char* const result = builder.random.among({"max(where($t_m, $t_s, -inf), -1)", "min($t_s, -1, keepdims=True)",
                                                     "sum(($t_s > 1) & $t_m, -1)", "argmax($t_s, -1)"});
    return add_result(builder, chain.draft(text + "$t = " + result));
  }
  text += "$t_s = where($t_m, $t_s, -inf)\n";
  const std::optional<Value> total = builder.add(
      chain.draft(text + "$t = logsumexp($t_s, -1, keepdims=True)", kRowError + std::string("$t_e = $t_r")));
  if (!total || builder.random.percent(50)) return;
  // It names the earlier value, so that pruning keeps that statement.
  const std::string names = fmt::format("$t_s, $t_m, $t_u, $t_j, _ = {0}_s, {0}_m, {0}_u, {0}_j, {0}\n", total->name);
  builder.add({.text = names + "$t_w = softmax($t_s)\n$t = weighted_sum($t_w, $t_u, $t_m)",
               .loose_zero = true,
               .error = weighted_error(chain, "$t_m") + kNanWeights});
  builder.add_move(*total, "$a[..., 0]");
}

constexpr Step kSteps[] = {{7, attention}, {3, library_attention}, {4, exact_chain}, {2, reduced_scores}};

}  // namespace

std::span<const Step> chain_steps() { return kSteps; }

}  // namespace frit::fuzz
