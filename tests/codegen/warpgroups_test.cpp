// Products by wgmma, and the scaled, ragged and packed ones on each kind of chip, against plain loops.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "tests/codegen/trial.h"
#include "tests/harness/random.h"

namespace frit::testing {
namespace {

using Numbers = std::vector<double>;

// A call whose inputs are small whole numbers, so that no order of adding can change a result.
class WholeTrial : public Trial {
 public:
  using Trial::Trial;

  Numbers fill(const std::string& name, int least = -3, int most = 3) {
    Numbers numbers(tensor(name).read().size());
    for (double& number : numbers) number = static_cast<double>(random_.between(least, most));
    return set(name, numbers);
  }

  Numbers set(const std::string& name, Numbers numbers) {
    std::vector<Bits> elements;
    for (double number : numbers)
      elements.push_back(convert(f64, tensor(name).view().type(), encode_float(f64, number)));
    tensor(name).write(elements);
    return numbers;
  }

  // Runs it, and expects in y each sum of `depth` terms.
  void expect_sums(int columns, int depth, const std::function<double(int row, int column, int k)>& term,
                   int kernels = 1) {
    EXPECT_EQ(run().kernels, kernels);
    const Numbers y = values("y");
    int wrong = 0;
    for (int i = 0; i < std::ssize(y); ++i) {
      double total = 0;
      for (int k = 0; k < depth; ++k) total += term(i / columns, i % columns, k);
      const DType type = tensor("y").view().type();
      wrong += y[i] == decode_float(f64, convert(type, f64, convert(f64, type, encode_float(f64, total)))) ? 0 : 1;
    }
    EXPECT_EQ(wrong, 0);
    EXPECT_TRUE(tensor("y").surroundings_intact());
  }

 private:
  Random random_{5};
};

// It leaves other configs alone, since the test's device may be a GPU with no wgmma.
ConfigPicker changed(const std::string& changes) {
  return [changes](const ScheduleConfig& chosen, const ConfigSpace& is_legal) {
    if (!chosen.matmul.warpgroups) return chosen;
    const ScheduleConfig config = with_changes(chosen, parse_json(changes, "a config"));
    EXPECT_TRUE(is_legal(config)) << changes;
    return config;
  };
}

constexpr char kLargeTiles[] = R"({"threads": 256, "left_warps": 8, "left_lines": 128, "right_lines": 256, "stages": 3,
                                   "right_multicast": true})";

bool has_wgmma(const Plan& plan) { return plan.arch == "sm_90a" && plan.variants[0].has_warpgroups(); }

TEST(Warpgroups, TakeEachOrderOfOperands) {
  for (const int order : {0, 1, 2, 3}) {
    const bool flips_a = (order & 1) != 0, flips_b = (order & 2) != 0;
    WholeTrial trial(fmt::format("y = a{} @ b{}", flips_a ? ".T" : "", flips_b ? ".T" : ""),
                     fmt::format("a={0}[{1}] b={0}[{2}]", order < 2 ? "bf16" : "f16", flips_a ? "200,264" : "264,200",
                                 flips_b ? "296,200" : "200,296"));
    trial.pick_configs(changed(order % 3 == 0 ? kLargeTiles : R"({"left_multicast": true})"));
    const Numbers a = trial.fill("a"), b = trial.fill("b");
    trial.expect_sums(296, 200, [&](int m, int n, int k) {
      return a[flips_a ? k * 264 + m : m * 200 + k] * b[flips_b ? n * 200 + k : k * 296 + n];
    });
    EXPECT_TRUE(has_wgmma(trial.plan("sm_90")));
  }
}

TEST(Warpgroups, ABlockTakesManyTilesOfABatch) {
  WholeTrial trial("y = a[:, 1:, :, 8:] @ swapaxes(b, 1, 2)", "a=f16[70,5,20,80] b=f16[4,24,72]");
  const Numbers a = trial.fill("a"), b = trial.fill("b");
  trial.expect_sums(24, 72, [&](int row, int n, int k) {
    return a[(row + 20 * (row / 80 + 1)) * 80 + 8 + k] * b[(row / 20 % 4 * 24 + n) * 72 + k];
  });
  EXPECT_EQ(trial.plan("sm_90").variants[0].kernels[0].tensor_maps.at(0).axes.size(), 4);
}

TEST(Warpgroups, TakeBytesAndUnderFastFp8AndTf32) {
  const std::tuple<const char*, const char*, const char*, const char*> cases[] = {{"i8", "u8", "i32", "sm_90"},
                                                                                  {"u8", "i8", "i32", "sm_80"},
                                                                                  {"e4m3", "e5m2", "bf16", "sm_90"},
                                                                                  {"e4m3", "e4m3", "e4m3", "sm_90"},
                                                                                  {"f32", "f32", "f32", "sm_90"}};
  for (const auto& [left, right, result, arch] : cases) {
    SCOPED_TRACE(left);
    const std::string text = fmt::format("y = {}(a @ b.T)", result);
    const std::string signature = fmt::format("a={}[70,304] b={}[272,304]", left, right);
    WholeTrial trial(text, signature, {.device = test_device(arch), .fast = true});
    trial.pick_configs(changed(kLargeTiles));
    const Numbers a = trial.fill("a", left[0] == 'u' ? 0 : -2, 2), b = trial.fill("b", right[0] == 'u' ? 0 : -2, 2);
    trial.expect_sums(272, 304, [&](int m, int n, int k) { return a[m * 304 + k] * b[n * 304 + k]; });
    EXPECT_TRUE(has_wgmma(trial.plan("sm_90")));
    EXPECT_EQ(has_wgmma(Trial(text, signature).plan("sm_90")), result[0] == 'i');
  }
}

TEST(Warpgroups, AreLeftOutWhereTensorCopiesCannotServe) {
  const std::string aligned = "a=bf16[64,64] b=bf16[64,64]";
  EXPECT_TRUE(has_wgmma(Trial("a @ b", aligned).plan("sm_90")));
  EXPECT_FALSE(has_wgmma(Trial("a @ b", aligned).plan("sm_100")));
  EXPECT_FALSE(has_wgmma(Trial("a @ b", "a=bf16[64,60] b=bf16[60,64]").plan("sm_90")));
  EXPECT_FALSE(has_wgmma(Trial("a[::-1] @ b", aligned).plan("sm_90")));
  EXPECT_FALSE(has_wgmma(Trial("a[:, 4:] @ b[4:]", aligned).plan("sm_90")));
  EXPECT_FALSE(has_wgmma(Trial("a @ b", aligned, {.device = "ref", .batch_invariant = true}).plan("sm_90")));
}

TEST(Warpgroups, FinishTilesInRegisters) {
  const std::pair<const char*, const char*> cases[] = {
      {"y += silu(x @ g.T) * (x @ u.T) + c", "y=bf16[70,80] x=bf16[70,72] g=bf16[80,72] u=bf16[80,72] c=f32[80]"},
      {"y[i] = f16(x @ w)", "y=f16[90,40] x=f16[70,64] w=f16[64,40] i=i32[70]"},
      {"q, s = quantize(x @ w.T, e4m3, 128)", "x=bf16[100,24,64] w=bf16[384,64]"}};
  for (const auto& [text, signature] : cases) {
    EXPECT_EQ(expect_as_reference(text, signature).kernels, 1) << text;
    EXPECT_TRUE(has_wgmma(Trial(text, signature).plan("sm_90"))) << text;
  }
}

constexpr char kWrittenOut[] = R"(
M, K = a.shape
parts = swapaxes(a.reshape(M, K // 128, 128), 0, 1) @ transpose(b.reshape(len(b), K // 128, 128), (1, 2, 0))
y = sum(parts * sa.T[:, :, None] * sb.T[:, None, arange(len(b)) // 128], 0))";
constexpr char kDequantised[] = "y = dequantize(a, sa, 128) @ dequantize(b, sb, (128, 128)).T";

TEST(ScaledProducts, AreOneKernel) {
  const std::tuple<const char*, bool, int, int, const char*> cases[] = {{kWrittenOut, false, 70, 200, "sm_90"},
                                                                        {kWrittenOut, true, 130, 328, "sm_90"},
                                                                        {kDequantised, true, 3, 256, "sm_90"},
                                                                        {kDequantised, true, 70, 128, "sm_89"},
                                                                        {kDequantised, true, 3, 128, "sm_80"}};
  for (const auto& [text, fast, rows, columns, arch] : cases) {
    const std::string signature = fmt::format("a=e4m3[{0},640] sa=f32[{0},5] b=e4m3[{1},640] sb=f32[{2},5]", rows,
                                              columns, (columns + 127) / 128);
    SCOPED_TRACE(signature);
    WholeTrial trial(text, signature, {.device = test_device(arch), .fast = fast});
    if (rows > 128) trial.pick_configs(changed(kLargeTiles));
    const Numbers a = trial.fill("a"), sa = trial.fill("sa"), b = trial.fill("b"), sb = trial.fill("sb");
    trial.expect_sums(columns, 640, [&](int m, int n, int k) {
      return a[m * 640 + k] * sa[m * 5 + k / 128] * b[n * 640 + k] * sb[n / 128 * 5 + k / 128];
    });
    EXPECT_EQ(has_wgmma(trial.plan("sm_90")), fast);
  }
}

TEST(ScaledProducts, ScaleAWholeStretchAtOnce) {
  for (const int rows : {2, 70}) {
    WholeTrial trial(kWrittenOut, fmt::format("a=bf16[{0},256] sa=f32[{0},2] b=bf16[24,256] sb=f32[1,2]", rows));
    Numbers a(rows * 256, 1);
    for (int row = 0; row < rows; ++row) a[row * 256] = -200;  // so that the parts' sums differ in sign
    trial.set("a", a);
    trial.set("b", Numbers(24 * 256, 1));
    trial.set("sa", Numbers(rows * 2, 1));
    trial.set("sb", {HUGE_VAL, 1});
    EXPECT_EQ(trial.run().kernels, 1);
    EXPECT_EQ(trial.values("y"), Numbers(rows * 24, -HUGE_VAL));
  }
}

TEST(ScaledProducts, ScaleNothingPastTheEnd) {
  WholeTrial trial(kWrittenOut, "a=e4m3[2,640] sa=f32[2,1] b=e4m3[24,640] sb=f32[1,1]");
  trial.set("a", Numbers(2 * 640, 1));
  trial.set("b", Numbers(24 * 640, 1));
  trial.set("sa", {1, 1});
  trial.set("sb", {HUGE_VAL});
  EXPECT_EQ(trial.run().kernels, 1);
  EXPECT_EQ(trial.values("y"), Numbers(2 * 24, HUGE_VAL));
}

TEST(ScaledProducts, MoveScalesOnlyUnderFast) {
  const std::string text = "y = dequantize(a, sa, -1) @ dequantize(b, sb, 32).T";
  const std::string signature = "a=e4m3[20,96] sa=f32[20,1] b=i8[24,96] sb=bf16[24,3]";
  WholeTrial trial(text, signature, {.device = test_device(), .fast = true});
  const Numbers a = trial.fill("a"), sa = trial.fill("sa"), b = trial.fill("b"), sb = trial.fill("sb");
  trial.expect_sums(24, 96,
                    [&](int m, int n, int k) { return a[m * 96 + k] * sa[m] * b[n * 96 + k] * sb[n * 3 + k / 32]; });
  const auto description = [](const Trial& each) { return each.plan("sm_90").variants[0].kernels.back().description; };
  EXPECT_NE(description(trial).find("on tensor cores"), std::string::npos);
  EXPECT_NE(description(Trial(text, signature)).find("without tensor cores"), std::string::npos);
}

TEST(ScaledProducts, ShareALongDepthAmongBlocks) {
  WholeTrial trial(kDequantised, "a=e4m3[20,4352] sa=f32[20,34] b=e4m3[128,4352] sb=f32[1,34]",
                   {.device = test_device(), .fast = true});
  const Numbers a = trial.fill("a"), sa = trial.fill("sa"), b = trial.fill("b"), sb = trial.fill("sb");
  trial.expect_sums(
      128, 4352,
      [&](int m, int n, int k) { return a[m * 4352 + k] * sa[m * 34 + k / 128] * b[n * 4352 + k] * sb[k / 128]; }, 2);
}

// For each row, its group; -1 if it has none.
std::vector<int> groups_of_rows(const Numbers& sizes, int rows) {
  std::vector<int> groups;
  for (int group = 0; group < std::ssize(sizes); ++group)
    groups.insert(groups.end(), std::clamp(sizes[group], 0.0, static_cast<double>(rows)), group);
  groups.resize(rows, -1);
  return groups;
}

TEST(RaggedProducts, GiveEachRowItsGroupsMatrix) {
  Numbers few(70);
  few[1] = 130, few[2] = -5, few[31] = 1, few[32] = 3, few[69] = 140;
  Numbers too_many = few;
  too_many[40] = too_many[41] = INT32_MAX;
  for (const auto& [arch, changes] : {std::pair("sm_90", "{}"), {"sm_90", kLargeTiles}, {"sm_80", "{}"}}) {
    for (const Numbers& sizes : {few, too_many}) {
      WholeTrial trial("y = ragged_dot(x, w, sizes)", "x=bf16[300,72] w=bf16[70,72,40] sizes=i32[70]",
                       {.device = test_device(arch)});
      trial.pick_configs(changed(changes));
      const Numbers x = trial.fill("x"), w = trial.fill("w");
      const std::vector<int> groups = groups_of_rows(trial.set("sizes", sizes), 300);
      trial.expect_sums(40, 72, [&](int m, int n, int k) {
        return groups[m] < 0 ? 0 : x[m * 72 + k] * w[(groups[m] * 72 + k) * 40 + n];
      });
    }
  }
}

TEST(RaggedProducts, StoreWholeVectorsHoweverLargeTheWeightsAre) {
  const std::string source =
      Trial("ragged_dot(x, w, sizes)", "x=bf16[64,64] w=bf16[4,64,64] sizes=i32[4]").plan("sm_90").variants[0].source;
  EXPECT_NE(source.find("store16("), std::string::npos);
  EXPECT_EQ(source.find("store2("), std::string::npos);
}

TEST(RaggedProducts, TakeScalesAndGatheredRows) {
  const std::vector<int> groups = groups_of_rows({5, 0, 70}, 80);
  WholeTrial scaled("y = ragged_dot(dequantize(x, sx, 128), swapaxes(dequantize(w, sw, (128, 128)), 1, 2), sizes)",
                    "x=e4m3[80,256] sx=f32[80,2] w=e4m3[3,128,256] sw=f32[3,1,2] sizes=i64[3]",
                    {.device = test_device(), .fast = true});
  scaled.set("sizes", {5, 0, 70});
  const Numbers x = scaled.fill("x"), sx = scaled.fill("sx"), w = scaled.fill("w"), sw = scaled.fill("sw");
  scaled.expect_sums(128, 256, [&](int m, int n, int k) {
    const int g = groups[m];
    return g < 0 ? 0 : x[m * 256 + k] * sx[m * 2 + k / 128] * w[(g * 128 + n) * 256 + k] * sw[g * 2 + k / 128];
  });
  EXPECT_TRUE(has_wgmma(scaled.plan("sm_90")));

  WholeTrial gathered("y = ragged_dot(x[i], w, sizes)", "x=f16[9,72] i=i32[80] w=f16[3,72,24] sizes=i32[3]");
  gathered.pick_configs(changed(kLargeTiles));
  gathered.set("sizes", {5, 0, 70});
  const Numbers rows = gathered.fill("x"), i = gathered.fill("i", -1, 9), weights = gathered.fill("w");
  gathered.expect_sums(24, 72, [&](int m, int n, int k) {
    const int row = i[m] < 0 ? 8 : static_cast<int>(i[m]);
    return groups[m] < 0 || row == 9 ? 0 : rows[row * 72 + k] * weights[(groups[m] * 72 + k) * 24 + n];
  });
  EXPECT_TRUE(has_wgmma(gathered.plan("sm_90")));
}

TEST(RaggedProducts, HaveGradients) {
  const std::string signature = "x=bf16[100,24] w=bf16[3,24,16] sizes=i32[3] dy=bf16[100,16]";
  const std::vector<int> groups = groups_of_rows({77, 0, 13}, 100);
  for (const bool of_weights : {false, true}) {
    WholeTrial trial(fmt::format("y = vjp(ragged_dot(x, w, sizes), {}, dy)", of_weights ? "w" : "x"), signature);
    trial.set("sizes", {77, 0, 13});
    const Numbers x = trial.fill("x"), w = trial.fill("w"), dy = trial.fill("dy");
    if (of_weights) {
      trial.expect_sums(16, 100, [&](int row, int n, int m) {
        return groups[m] == row / 24 ? x[m * 24 + row % 24] * dy[m * 16 + n] : 0;
      });
    } else {
      trial.expect_sums(24, 16, [&](int m, int k, int n) {
        return groups[m] < 0 ? 0 : dy[m * 16 + n] * w[(groups[m] * 24 + k) * 16 + n];
      });
    }
  }
}

TEST(RaggedProducts, HaveSecondGradients) {
  // dw is linear in x, so its gradient for a weighting v is dy times v's matrices, transposed.
  WholeTrial trial("y = vjp(vjp(ragged_dot(x, w, sizes), w, dy), x, v)",
                   "x=f32[30,8] w=f32[2,8,6] sizes=i32[2] dy=f32[30,6] v=f32[2,8,6]");
  const std::vector<int> groups = groups_of_rows(trial.set("sizes", {11, 15}), 30);
  const Numbers dy = trial.fill("dy"), v = trial.fill("v");
  trial.expect_sums(
      8, 6, [&](int m, int k, int n) { return groups[m] < 0 ? 0 : dy[m * 6 + n] * v[(groups[m] * 8 + k) * 6 + n]; });
}

TEST(PackedWeights, AreUnpackedAsTheyAreMultiplied) {
  for (const char* half : {"bf16", "f16"}) {
    WholeTrial trial(fmt::format("nibbles = (packed[..., None] >> 4 * arange(8)) & 15\n"
                                 "w = {}((nibbles.reshape(40, -1, 64) - (zero & 15)[..., None]) * scale[..., None])\n"
                                 "y = f32(x @ w.reshape(40, -1).T)",
                                 half),
                     fmt::format("x={0}[3,192] packed=i32[40,24] zero=i32[40,3] scale={0}[40,3]", half));
    const Numbers x = trial.fill("x"), packed = trial.fill("packed", INT32_MIN, INT32_MAX);
    const Numbers zero = trial.fill("zero", 0, 15), scale = trial.fill("scale");
    trial.expect_sums(40, 192, [&](int m, int n, int k) {
      const int nibble = static_cast<int>(packed[n * 24 + k / 8]) >> k % 8 * 4 & 15;
      return x[m * 192 + k] * (nibble - zero[n * 3 + k / 64]) * scale[n * 3 + k / 64];
    });
    EXPECT_NE(trial.plan("sm_90").variants[0].source.find("two_fields"), std::string::npos);
  }
}

TEST(PackedWeights, OfMxfp4KeepEveryValue) {
  constexpr double kValues[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6};
  WholeTrial trial("y = f32(x @ bf16(dequantize_mx(w, s)).T)", "x=bf16[2,96] w=e2m1[24,96] s=e8m0[24,3]");
  Numbers w(24 * 96), s(24 * 3);
  for (std::size_t i = 0; i < w.size(); ++i) w[i] = kValues[(i + i / 16) % 16];
  for (std::size_t i = 0; i < s.size(); ++i) s[i] = 0.25 * (1 << i % 5);
  trial.set("w", w);
  trial.set("s", s);
  const Numbers x = trial.fill("x");
  trial.expect_sums(24, 96, [&](int m, int n, int k) { return x[m * 96 + k] * w[n * 96 + k] * s[n * 3 + k / 32]; });
  EXPECT_NE(trial.plan("sm_90").variants[0].source.find("spread_e2m1"), std::string::npos);
}

}  // namespace
}  // namespace frit::testing
