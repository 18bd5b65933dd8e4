// Chains of products: attention and its kin.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "tests/codegen/trial.h"
#include "tests/compiler/planned.h"

namespace frit::testing {
namespace {

using Numbers = std::vector<double>;
using Prepare = std::function<void(Trial&)>;

constexpr char kCausal[] = "y = scaled_dot_product_attention(q, k, v, is_causal=True)";
constexpr char kScores[] = "s = q @ k.mT * 0.03; i = arange(q.shape[-2])[:, None]; j = arange(k.shape[-2])\n";
constexpr char kBackward[] = "\ndq, dk, dv = vjp(y, (q, k, v), dy)";
constexpr char kPaged[] = R"(
def pages(cache):
    return swapaxes(cache[table].reshape(len(q), -1, *cache.shape[2:]), 1, 2)
seen = arange(table.shape[1] * k.shape[1]) < length[:, None, None, None]
)";

void set(Trial& trial, const std::string& name, const std::function<double(int i, double old)>& value) {
  const Numbers old = trial.values(name);
  std::vector<Bits> elements;
  elements.reserve(old.size());
  for (int i = 0; i < std::ssize(old); ++i)
    elements.push_back(convert(f64, trial.tensor(name).view().type(), encode_float(f64, value(i, old[i]))));
  trial.tensor(name).write(elements);
}

void set(Trial& trial, const std::string& name, const Numbers& numbers) {
  set(trial, name, [&](int i, double) { return numbers.at(i); });
}

std::string heads(int queries, int keys, int size = 64, const std::string& type = "bf16") {
  return fmt::format("q={3}[2,{0},{2}] k={3}[2,{1},{2}] v={3}[2,{1},{2}]", queries, keys, size, type);
}

std::string masked(const std::string& mask) {
  return fmt::format("{}m = {}\ny = weighted_sum(softmax(where(m, s, -inf)), v, m)", kScores, mask);
}

// The weights have 8 bits, and where they are rounded is left open.
void expect_close(const Numbers& got, const Numbers& wanted, double share = 0.012) {
  double largest = 0;
  for (double value : wanted) largest = std::isfinite(value) ? std::max(largest, std::fabs(value)) : largest;
  int wrong = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    const bool agrees = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    wrong += agrees || std::fabs(got[i] - wanted[i]) <= share * largest ? 0 : 1;
  }
  EXPECT_EQ(wrong, 0) << "of " << got.size();
}

struct Expected {
  int kernels = 1;
  bool fast = false;
  Prepare prepare;
  std::vector<std::string> archs = {"sm_90", "sm_80"};
  double share = 0.012;
  std::string config;  // changes to that of each chain
};

// Returns what the last device did.
LaunchReport expect_chain(const std::string& text, const std::string& signature, const Expected& expected = {}) {
  Trial reference(text, signature, {.device = "ref"});
  if (expected.prepare) expected.prepare(reference);
  reference.run();
  LaunchReport report;
  for (const std::string& arch : expected.archs) {
    SCOPED_TRACE(fmt::format("{}\nwith {} on {}", text, signature, arch));
    Trial trial(text, signature, {.device = test_device(arch), .fast = expected.fast});
    if (expected.prepare) expected.prepare(trial);
    if (!expected.config.empty()) {
      trial.pick_configs([&](const ScheduleConfig& chosen, const ConfigSpace& is_legal) {
        const ScheduleConfig changed = with_changes(chosen, parse_json(expected.config, "a config"));
        EXPECT_TRUE(is_legal(changed));
        return changed;
      });
    }
    report = trial.run();
    EXPECT_EQ(report.kernels, expected.kernels);
    const Plan plan = trial.plan(arch);
    EXPECT_NE(plan.variants[0].source.find("a chain of"), std::string::npos);
    for (const PlanParameter& parameter : plan.parameters) {
      if (!parameter.is_written()) continue;
      SCOPED_TRACE(parameter.name);
      expect_close(trial.values(parameter.name), reference.values(parameter.name), expected.share);
      EXPECT_TRUE(trial.tensor(parameter.name).surroundings_intact());
    }
  }
  return report;
}

// Only the simulator counts.
void expect_loaded(const LaunchReport& report, const std::string& name, int bytes) {
  if (report.traffic.empty()) return;
  EXPECT_EQ(std::ranges::find(report.traffic, name, &Traffic::name)->loaded, bytes) << name;
}

TEST(Chains, AttendAsAPlainLoopDoes) {
  constexpr int kTokens = 150, kSize = 64;
  for (const std::string arch : {"sm_90", "sm_80", "sm_75"}) {
    Trial trial(kCausal, heads(kTokens, kTokens, kSize, "f16"), {.device = test_device(arch)});
    const Numbers q = trial.values("q"), k = trial.values("k"), v = trial.values("v");
    Numbers y(q.size());
    for (int row = 0; row < 2 * kTokens; ++row) {
      double total = 0;
      for (int key = row / kTokens * kTokens; key <= row; ++key) {
        double score = 0;
        for (int i = 0; i < kSize; ++i) score += q[row * kSize + i] * k[key * kSize + i];
        total += std::exp(score / 8);
        for (int i = 0; i < kSize; ++i) y[row * kSize + i] += std::exp(score / 8) * v[key * kSize + i];
      }
      for (int i = 0; i < kSize; ++i) y[row * kSize + i] /= total;
    }
    EXPECT_EQ(trial.run().kernels, 1);
    expect_close(trial.values("y"), y, 0.001);
  }
}

TEST(Chains, TakeAnyHeadSize) {
  for (const int size : {7, 8, 36, 80, 192, 256}) expect_chain(kCausal, heads(70, 90, size));
  expect_chain(kCausal, "q=f16[1,40,96] k=f16[1,50,96] v=f16[1,50,33]");
}

TEST(Chains, LoadALatentThatIsKeyAndValueOnce) {
  const std::string text = "y = weighted_sum(softmax(q @ c.mT * 0.01), c[..., :512])";
  expect_chain(text, "q=bf16[1,70,576] c=bf16[1,100,576]");
  const LaunchReport report = expect_chain(text, "q=bf16[1,16,576] c=bf16[1,96,576]", {.kernels = 2});
  expect_loaded(report, "c", 96 * 576 * 2);
}

TEST(Chains, RoundAsWrittenWithoutFast) {
  const std::string text = std::string(kScores) + "y = f32(softmax(where(j <= i, s, -inf)) @ v)";
  // A few weights fall on the other side of a rounding boundary. Rounding them all earlier would err by far more.
  const auto error = [&](bool fast) {
    Trial trial(text, heads(130, 130), {.device = test_device(), .fast = fast});
    Trial reference(text, heads(130, 130), {.device = "ref"});
    EXPECT_EQ(trial.run().kernels, 1);
    reference.run();
    const Numbers got = trial.values("y"), wanted = reference.values("y");
    double total = 0;
    for (std::size_t i = 0; i < got.size(); ++i) total += std::fabs(got[i] - wanted[i]);
    return total / static_cast<double>(got.size());
  };
  EXPECT_LT(error(false), 2e-5);
  EXPECT_GT(error(true), 2e-4);
  // A masked weight is 0, which an infinite value makes NaN.
  const auto poison = [](Trial& trial) {
    set(trial, "v", [](int i, double old) { return i == 199 * 64 ? HUGE_VAL : old; });
  };
  expect_chain(text, heads(200, 200), {.prepare = poison});
}

TEST(Chains, FuseWhatIsNoSoftmax) {
  expect_chain(std::string(kScores) + "y = sigmoid(s - 3) @ v", heads(70, 150));
  expect_chain(std::string(kScores) + "w = relu(s) ** 2; y = (w / sum(w, -1, keepdims=True)) @ v", heads(70, 150));
  expect_chain("y = x + gelu(x @ a + b) @ c", "x=bf16[3,50,64] a=bf16[64,200] b=bf16[200] c=bf16[200,64]");
  expect_chain("y = (silu(x @ a.T) * (x @ b.T)) @ c.T", "x=f16[9,32] a=f16[136,32] b=f16[136,32] c=f16[24,136]");
  expect_chain("s = x @ w.T * 0.1; return logsumexp(s, -1), min(s, -1), sum(s > 0, -1)",
               "x=bf16[2,70,32] w=bf16[300,32]");
  expect_chain("y = v.mT @ softmax(k @ q.mT * 0.03, -2)", heads(70, 150));
}

TEST(Chains, FollowEachKindOfMask) {
  for (const char* mask : {"(j <= i) & (i - j < 70)", "(abs(i - j) < 20) | (j < 4)", "i // 100 == j // 100",
                           "~(j > i + 5)", "(i + j) % 3 == 0", "j < minimum(i * 2, 140)"})
    expect_chain(masked(mask), heads(270, 270, 32));
  const auto documents = [](Trial& trial) { set(trial, "ids", [](int i, double) { return (i + 30) / 140; }); };
  expect_chain(masked("(ids[:, None] == ids) & (j <= i)"), heads(300, 300, 32) + " ids=i64[300]",
               {.prepare = documents});
  expect_chain(masked("keep"), heads(70, 150, 32) + " keep=bool[2,70,150]");
  expect_chain(std::string(kScores) + "y = softmax(s + where(j <= i, 0, -inf)) @ v", heads(200, 200, 32),
               {.fast = true});
}

TEST(Chains, TakeScoresOfAnySize) {
  for (const char* scale : {"-0.03", "0.0", "50.0", "1e30"}) {
    expect_chain("y = scaled_dot_product_attention(q, k, v, scale=c)", heads(40, 300, 16) + " c=" + scale,
                 {.prepare = [](Trial& trial) {
                   for (const char* name : {"q", "k"})
                     set(trial, name, [](int, double old) { return std::round(old); });
                 }});
  }
  // The first steps have nothing but the least score, and the last query never has any other.
  expect_chain(std::string(kScores) + "y = weighted_sum(softmax(maximum(s + where(j < 8 * i, -3e38, 0), -3e38)), v)",
               heads(40, 300, 16));
}

TEST(Chains, NeverTakeAHiddenScoreForThePivot) {
  const std::string text = std::string(kScores) + R"(
s = s + where(j > i, 500, 0)
e = where(j <= i, exp(s - max(where(j <= i, s, -inf), -1, keepdims=True)), 0)
y = weighted_sum(e / sum(e, -1, keepdims=True), v))";
  expect_chain(text, heads(70, 70, 32));
}

TEST(Chains, TrustAnAddedMaskOnlyToSkip) {
  const std::string added =
      std::string(kScores) + "y = weighted_sum(softmax(s / (abs(d) + 1) * d / d + where(j <= i, 0, -inf)), v)";
  expect_chain(added, heads(70, 70, 32) + " d=f32[70]");
  const auto poison = [](Trial& trial) {
    set(trial, "k", [](int i, double old) { return i / 32 % 128 < 100 ? old : NAN; });
  };
  expect_chain(
      "m = arange(128) < 100; y = weighted_sum(softmax(q @ where(m[:, None], k, 0).mT * 0.03 + where(m, 0, -inf)), v)",
      heads(70, 128, 32), {.kernels = 2, .prepare = poison});
}

TEST(Chains, MoveNoFactorThatWouldChangeTheResult) {
  const std::string empty_row = "e = where(j < i, exp(s - max(where(j < i, s, -inf), -1, keepdims=True)), 0)\n";
  expect_chain(kScores + empty_row + "y = weighted_sum(e / sum(e, -1, keepdims=True), v)", heads(70, 70, 32));
  expect_chain(std::string(kScores) + "y = e4m3(softmax(s * 0.01) * 2048) @ v", heads(70, 600, 32),
               {.fast = true, .share = 0.03});
  expect_chain(std::string(kScores) + "y = f32(f16(softmax(s * 0.01) * 1e5) @ v)", heads(70, 600, 32, "f16"),
               {.fast = true});
}

TEST(Chains, KeepEveryBitOfWideWeights) {
  const std::string text = std::string(kScores) + "y = exp(f32(s) * 0.1) @ v";
  expect_chain(text, heads(40, 70, 32), {.share = 2e-6});
  const auto poison = [](Trial& trial) {
    set(trial, "q", [](int i, double old) { return i < 64 ? 0 : old; });  // their weights are just 1
    set(trial, "v", [](int i, double old) { return i == 5 ? HUGE_VAL : old; });
  };
  expect_chain(text, heads(40, 70, 32), {.prepare = poison});
  expect_chain(std::string(kScores) + "s = s * 9; y = log(sum((j == 3) * exp(s - mean(s, -1, keepdims=True)), -1))",
               "q=bf16[2,40,32] k=bf16[2,70,32]", {.share = 1e-5});
}

TEST(Chains, SkipStepsThatAMaskRulesOut) {
  const auto multiplies = [](const std::string& text, const std::string& arch) {
    Trial trial(text, "q=bf16[1,2048,16] k=bf16[1,2048,16] v=bf16[1,2048,16]", {.device = "sim:" + arch});
    return static_cast<double>(trial.run().matrix_multiplies);
  };
  for (const char* arch : {"sm_90", "sm_80"}) {
    const double all = multiplies("y = scaled_dot_product_attention(q, k, v)", arch);
    EXPECT_LT(multiplies(kCausal, arch), 0.55 * all);
    EXPECT_LT(multiplies(masked("(j <= i) & ((i - j < 128) | (j < 4))"), arch), 0.2 * all);
  }
}

TEST(Chains, KeepHiddenValuesOut) {
  const auto poison = [](Trial& trial) {
    for (const char* name : {"k", "v"})
      set(trial, name, [](int i, double old) { return i / 32 % 150 < 100 ? old : i % 2 == 0 ? NAN : HUGE_VAL; });
  };
  const auto poison_and_mask = [&](Trial& trial) {
    poison(trial);
    set(trial, "keep", [](int i, double old) { return i % 150 < 100 && i / 150 != 7 ? old : 0; });
  };
  expect_chain(kCausal, heads(100, 150, 32), {.prepare = poison});
  expect_chain(masked("j < 150 - 50 * arange(2)[:, None, None]"), "q=bf16[2,40,32] k=bf16[1,150,32] v=bf16[1,150,32]",
               {.prepare = poison});
  expect_chain(masked("j < 100"), heads(100, 150, 32), {.prepare = poison});
  const std::string text = "y = scaled_dot_product_attention(q, k, v, keep)";
  expect_chain(text, heads(40, 150, 32) + " keep=bool[40,150]", {.prepare = poison_and_mask});
  expect_chain(text + kBackward, heads(40, 150, 32) + " keep=bool[40,150] dy=bf16[2,40,32]",
               {.kernels = 3, .prepare = poison_and_mask});

  Trial trial(text, heads(40, 150, 32) + " keep=bool[40,150]");
  poison_and_mask(trial);
  trial.run();
  const Numbers y = trial.values("y");
  EXPECT_TRUE(std::ranges::all_of(y, [](double value) { return std::isfinite(value); }));
  EXPECT_EQ(Numbers(y.begin() + 7 * 32, y.begin() + 8 * 32), Numbers(32));  // that query has no key
}

TEST(Chains, GiveZerosForNoKeys) { expect_chain("y = scaled_dot_product_attention(q, k, v)", heads(20, 0, 32)); }

TEST(Chains, DecodeFromPagesThatAreEachReadOnce) {
  const auto prepare = [](Trial& trial) {
    set(trial, "table", [](int i, double) { return i * 7 % 40; });
    set(trial, "length", Numbers{37, 300});
  };
  const std::string tensors = " table=i32[2,20] length=i32[2]";
  const std::string attend = "y = scaled_dot_product_attention(q, {}, {}, seen, scale=0.03, enable_gqa=True)";
  for (const std::string arch : {"sm_90", "sm_80"}) {
    for (const std::string type : {"bf16", "e4m3"}) {
      const std::string scale = type == "bf16" ? "" : " * 0.7";
      const LaunchReport report =
          expect_chain(kPaged + fmt::format(fmt::runtime(attend), "pages(k)" + scale, "pages(v)" + scale),
                       fmt::format("q=bf16[2,8,1,64] k={0}[40,16,2,64] v={0}[40,16,2,64]{1}", type, tensors),
                       {.kernels = 2, .prepare = prepare, .archs = {arch}});
      for (const char* name : {"k", "v"}) expect_loaded(report, name, (37 + 300) * 2 * 64 * (type == "bf16" ? 2 : 1));
    }
  }
  const std::string text = kPaged + fmt::format(fmt::runtime(attend), "pages(k)", "pages(v)");
  const std::string caches = " k=bf16[40,16,2,64] v=bf16[40,16,2,64]" + tensors;
  expect_chain(text, "q=bf16[2,8,40,64]" + caches, {.prepare = prepare});
  expect_chain(text, "q=bf16[2,16,5,64]" + caches, {.kernels = 2, .prepare = prepare});
}

TEST(Chains, ShareRepeatedKeysHoweverTheyAreWritten) {
  const std::string repeated = "y = scaled_dot_product_attention(q, repeat(k, 3, 1), repeat(v, 3, 1){})";
  const std::string tensors = " k=bf16[2,2,96,32] v=bf16[2,2,96,32]";
  expect_loaded(expect_chain(fmt::format(fmt::runtime(repeated), ""), "q=bf16[2,6,1,32]" + tensors, {.kernels = 2}),
                "k", 4 * 96 * 64);
  expect_chain(fmt::format(fmt::runtime(repeated), ", is_causal=True"), "q=bf16[2,6,50,32]" + tensors);
  expect_chain(fmt::format(fmt::runtime(repeated), ", m"), "q=bf16[2,6,50,32] m=bool[2,6,50,96]" + tensors);
  expect_chain(R"(y = einsum("bgrls,bgsd->blgrd", softmax(einsum("blgrd,bgsd->bgrls", q, k) * 0.03), v))",
               "q=bf16[2,50,2,3,32]" + tensors);
}

TEST(Chains, TakeASinkThatIsJoinedToTheScores) {
  expect_chain(std::string(kScores) + "y = softmax(concatenate([zeros((*s.shape[:2], 1)), s], -1))[..., 1:] @ v",
               heads(70, 150, 32, "e4m3"));
  expect_chain(
      std::string(kScores) + "y = softmax(concatenate([s, broadcast_to(z, (*s.shape[:2], 1))], -1))[..., :-1] @ v",
      heads(70, 150) + " z=bf16[2,1,1]");
}

TEST(Chains, ShareLongLoopsAmongBlocks) {
  expect_chain("y = softmax(q @ k.mT * 0.03) @ v", heads(2, 2500), {.kernels = 4});
  expect_chain("y = logsumexp(x @ a * 0.1, -1)", "x=bf16[70,128] a=bf16[128,1200]", {.kernels = 2});
  expect_chain(std::string(kScores) + "y = weighted_sum(softmax(s), v); return y, logsumexp(s, -1)",
               "q=bf16[8,3,32] k=bf16[8,200,32] v=bf16[8,200,32]", {.kernels = 2});
  expect_chain("y = scaled_dot_product_attention(q, k, v, m)" + std::string(kBackward),
               heads(3, 300) + " m=bool[3,300] dy=bf16[2,3,64]", {.kernels = 4});
}

TEST(Chains, GiveWayWhereTheWeightsAreWrittenToo) {
  for (const int queries : {2, 70})
    expect_as_reference("p = bf16(softmax(q @ k.mT * 0)); y = weighted_sum(p, v); return y, p", heads(queries, 512));
}

TEST(Chains, DifferentiateWithNoScoresInMemory) {
  const std::string dy = " dy=bf16[2,140,64]";
  expect_chain(kCausal + std::string(kBackward), heads(140, 170) + dy, {.kernels = 3});
  expect_chain(std::string(kScores) + "y = softmax(s) @ v" + kBackward, heads(140, 170) + dy, {.kernels = 3});
  expect_chain(std::string(kScores) + "y = softmax(where(j <= i, tanh(s), -inf)) @ v" + kBackward, heads(140, 170) + dy,
               {.kernels = 4});
  expect_chain("y = scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)" + std::string(kBackward),
               "q=f16[4,70,32] k=f16[2,70,32] v=f16[2,70,32] dy=f16[4,70,32]", {.kernels = 4});
}

TEST(Chains, StayChainsInsideALayerAndItsGradient) {
  const std::string text = R"(
def heads(t):
    return t.reshape(*x.shape[:2], -1, 32).swapaxes(1, 2)
y = scaled_dot_product_attention(heads(x @ a), heads(x @ b), heads(x), is_causal=True, scale=0.0003)
dx, da = vjp(x + y.swapaxes(1, 2).reshape(x.shape) @ b, (x, a), dy))";
  const std::string weights = " a=bf16[64,64] b=bf16[64,64]";
  expect_chain(text, "x=bf16[2,70,64] dy=bf16[2,70,64]" + weights, {.kernels = 5, .archs = {"sm_90"}});
  const Planned large(text, "x=bf16[1,16384,64] dy=bf16[1,16384,64]" + weights);
  EXPECT_LT(large.value(large.variant.workspace_bytes), 16384 * 16384 / 8);
  expect_chain(kCausal + std::string("\ndq, dk, dv = grad(sum(y), (q, k, v))"), heads(70, 70, 32), {.kernels = 3});
  const Planned stack("y = q\nfor _ in range(4): y = y + scaled_dot_product_attention(y, k, v)", heads(500, 500));
  EXPECT_EQ(stack.variant.kernels.size(), 4U);
  for (const KernelLaunch& kernel : stack.variant.kernels) EXPECT_TRUE(kernel.description.starts_with("a chain of 2 "));
  expect_chain("y = mean(logsumexp(x @ w.T * 0.1, -1))", "x=bf16[70,32] w=bf16[300,32]", {.kernels = 2});
}

TEST(Chains, TakeTheWorkAroundThem) {
  const std::string attend = "scaled_dot_product_attention(q.swapaxes(1, 2) * g, k.swapaxes(1, 2), v.swapaxes(1, 2))";
  const std::string tensors = "q=bf16[2,50,3,32] k=bf16[2,70,3,32] v=bf16[2,70,3,32] g=bf16[32]";
  expect_chain(fmt::format("y = e4m3({}.swapaxes(1, 2).reshape(2, 50, 96) * z)", attend), tensors + " z=f32[96]",
               {.share = 0.07});
  expect_chain(fmt::format("y = {}.swapaxes(1, 2).reshape(2, 50, 96) @ w", attend), tensors + " w=bf16[96,40]",
               {.kernels = 2});
  expect_chain(std::string(kScores) + "y = weighted_sum(softmax(s), v); return y, logsumexp(s, -1)", heads(70, 150));
  expect_chain("s = x @ x * 0.03; y = softmax(s) @ x + s", "x=bf16[32,32]", {.kernels = 2});
  expect_chain("k[:, n:n + 1] = q; y = scaled_dot_product_attention(q, k, v)", heads(1, 300) + " n=200",
               {.kernels = 2});
  expect_chain("y[:, 3:73] = scaled_dot_product_attention(q, k, v)", heads(70, 150) + " y=bf16[2,80,64]");
  expect_chain("k[:, :70] = scaled_dot_product_attention(q, k, v)", heads(70, 150), {.kernels = 2});
  expect_chain("y = scaled_dot_product_attention(x @ a, x @ b, x @ c, scale=0.001)",
               "x=bf16[2,70,32] a=bf16[32,64] b=bf16[32,64] c=bf16[32,64]", {.kernels = 2, .share = 0.03});
}

TEST(Chains, GiveOneResultUnderEachConfig) {
  for (const char* config :
       {R"({"threads": 128, "row_warps": 4, "step": 32, "step_stages": 2})",
        R"({"threads": 256, "row_warps": 4, "column_warps": 2, "step": 64})",
        R"({"threads": 64, "row_warps": 1, "column_warps": 2, "step": 16, "by_warpgroups": false})"})
    expect_chain(kCausal, heads(150, 150, 128), {.archs = {"sm_90"}, .config = config});
}

TEST(Chains, CompileOnceForAllLengths) {
  const Program program(kCausal, {.device = test_device()});
  const auto count_groups = [&](std::initializer_list<std::array<std::int64_t, 2>> lengths) {
    int groups = 0;
    pick_configs(program, [&](const ScheduleConfig& chosen, const ConfigSpace&) {
      ++groups;
      return chosen;
    });
    for (const auto [queries, keys] : lengths) {
      Tensor q(test_device(), bf16, {2, queries, 32}), y(test_device(), bf16, {2, queries, 32});
      Tensor k(test_device(), bf16, {2, keys, 32});
      call_and_report(program,
                      std::vector<NamedArgument>{{"q", q.view()}, {"k", k.view()}, {"v", k.view()}, {"y", y.view()}});
    }
    return groups;
  };
  EXPECT_EQ(count_groups({{17, 17}, {64, 64}, {129, 129}, {100, 300}, {512, 512}}), 1);
  EXPECT_EQ(count_groups({{1, 1}, {1, 2}, {1, 3}, {1, 64}, {1, 77}, {1, 3000}}), 2);  // with the merge
}

TEST(Chains, SayWhatStopsThem) {
  const auto reasons = [](const std::string& text, const std::string& signature) {
    std::string all;
    const Plan plan = Trial(text, signature, {.device = "ref"}).plan("sm_90");
    for (const KernelLaunch& kernel : plan.variants[0].kernels) all += kernel.description;
    return all;
  };
  const auto expect_reason = [&](const std::string& text, const std::string& signature, const std::string& reason) {
    const std::string all = reasons(text, signature);
    EXPECT_NE(all.find(reason), std::string::npos) << all;
  };
  const std::string text = "s = q @ k.mT\np = softmax(s)\ny = p @ v";
  expect_reason(text, heads(300, 300, 64, "f32"), "the product on line 1 multiplies f32 by f32");
  expect_reason("y = relu(x @ a) @ b", "x=bf16[300,256] a=bf16[256,1024] b=bf16[1024,256]", "too few to fill the chip");
  expect_reason("y = relu(x @ a) @ b", "x=bf16[8,4096,384] a=bf16[8,384,1536] b=bf16[8,1536,384]", "over 256 wide");
  expect_reason(text, heads(300, 300, 640), "the product on line 1 is not known to be at most 576 deep");
  expect_reason("s = q @ k.mT\np = cumsum(s, -1)\ny = p @ v", heads(300, 300),
                "the scan on line 2 needs more than a step");
}

}  // namespace
}  // namespace frit::testing
