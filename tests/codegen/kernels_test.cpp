// The schedules and splits that random programs are too small to reach, and the promises made of their results.

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/jit.h"
#include "tests/codegen/trial.h"

namespace frit::testing {
namespace {

struct Case {
  std::string text;
  std::string signature;
  int kernels;
};

TEST(Kernels, EachScheduleAndSplitIsRight) {
  const Case cases[] = {
      {"softmax(x)", "x=bf16[2,40000]", 1},
      {"softmax(x)", "x=f32[1,70001]", 1},
      {"x[...] = x / sum(abs(x), -1, keepdims=True)", "x=f32[2,20000]", 1},
      {"sum(abs(x))", "x=f32[300,1000]", 2},
      {"x / max(abs(x))", "x=f16[300,1024]", 2},
      {"sum(abs(x), 0)", "x=f32[3000,40]", 2},
      {"sum(abs(x), (0, 2))", "x=f32[20,3,50]", 1},
      {"softmax(x, 0)", "x=f32[100,24]", 1},
      {"return sum(abs(x), 0), sum(abs(x), 1)", "x=f32[40,48]", 1},
      {"x.T + y", "x=f32[70,130] y=f32[130,70]", 1},
      {"x[...] = x + x.T", "x=f32[200,200]", 2},
      {"x[1:] = x[:-1]", "x=f32[50000]", 2},
      {"x[1:] *= 2", "x=f32[50000]", 1},
      {"y = x[::-1] * 2; x[...] = 0; return y", "x=f32[300000]", 2},
      {"a = x[:, 0::2]; x[:, 0::2] = x[:, 1::2]; x[:, 1::2] = a", "x=f16[9,96]", 1},
      {"v, i = topk(x, 64)", "x=bf16[2,30000]", 1},
      {"v, i = topk(x, 64)", "x=bf16[1,270000]", 2},
      {"v, i = topk(x, 300)", "x=e4m3[2,300]", 1},
      {"v, i = topk(x, 3, 0)", "x=f64[50,7]", 1},
      {"v, i = topk(x, 1); y = v; y[i[:, 0] % 2] = 7; return y, v[i[:, 0]]", "x=i32[2,3]", 3},
      {"v, i = topk(x, 2)", "x=f32[8]", 1},
      {"concatenate([x, y], 1) - max(x, -1, keepdims=True)", "x=f32[3,17] y=f32[3,30]", 1},
      {"softmax(x[:, 3:])", "x=f32[3,50]", 1},
      {"rms_norm(sum(x * w[..., None], 1), g, 1e-6)", "x=bf16[2,8,7168] w=f32[2,8] g=bf16[7168]", 1},
      {"g = x.reshape(len(x), 8, -1); (g - mean(g, -1, keepdims=True)).reshape(x.shape) * w[:, None, None]",
       "x=f16[2,32,16,16] w=f16[32]", 1},
      {"g = x.reshape(len(x), -1, 8, x.shape[-1] // 8); (g - mean(g, (1, 3), keepdims=True)).reshape(x.shape)",
       "x=f16[2,16,16,80]", 1},
      {"y = softmax(x).reshape(len(x), -1); y / max(y, -1, keepdims=True)", "x=bf16[3,32,128]", 1},
      {"concatenate([softmax(q), softmax(k)], 1)", "q=bf16[3,32,128] k=bf16[3,8,128]", 1},
      {"-log_softmax(x)[arange(len(x)), t]", "x=f32[9,1024] t=i64[9]", 1},
      {"sum(logsumexp(x, -1)) / sum(t > 0)", "x=f32[33,1000] t=i64[33]", 2},
      {"argmax(x, -1)", "x=bf16[2,32000]", 1},
      {"argmax(x, -1)", "x=bf16[1,270000]", 2},
      {"v, i = topk(x, 1100)", "x=f16[1,8200]", 1},
      {"_, i = topk(x, 8); m = zeros_like(x); m[arange(len(x))[:, None], i] = 1; softmax(where(m > 0, x, -inf))",
       "x=f32[9,64]", 1},
      {"p = softmax(x); p[arange(len(x)), t] -= 1; return p", "x=bf16[9,5] t=i64[9]", 1},
      {"sum(topk(x, 8)[0], 0)", "x=f32[37,100]", 2},
      {"sum(softmax(x) * y, 0)", "x=bf16[700,768] y=bf16[700,768]", 2},
      {"e2m1(x)", "x=bf16[3,10]", 1},
      {"e2m1(x)", "x=f32[5]", 1},
      {"e2m1(x)", "x=f64[11,2]", 1},
      {"e2m1(concatenate([x, y], 1))", "x=f32[300,3] y=f32[300,10]", 1},
      {"e2m1(x.T)", "x=bf16[3,7]", 1},
      {"x[i] += 1", "x=f32[9,16] i=i32[4]", 1},
      {"x[i] += 1", "x=f32[9,16] i=i32[5]", 2},
      {"sum(abs(x)) + max(x * 2) + sum(x * x)", "x=f32[300,1000]", 2},
      {"abs(rms_norm(x.T @ y, None, 1e-6)) + abs(rms_norm(y.T @ x, None, 1e-6))", "x=i8[16,304] y=i8[16,304]", 2},
  };
  for (const Case& c : cases) EXPECT_EQ(expect_as_reference(c.text, c.signature).kernels, c.kernels) << c.text;
}

TEST(Kernels, WithNoClustersLongRowsAreSplitAmongKernels) {
  const Case cases[] = {
      {"x / max(abs(x))", "x=f16[300,1024]", 3},
      {"y = x[::-1] * 2; x[...] = 0; return y", "x=f32[50000]", 2},
      {"argmax(x, -1)", "x=bf16[2,100000]", 2},
  };
  for (const Case& c : cases) {
    expect_as_reference(c.text, c.signature, "sm_80");
    EXPECT_EQ(Trial(c.text, c.signature, {.device = "ref"}).plan("sm_80").variants.at(0).kernels.size(), c.kernels);
  }
}

TEST(Kernels, OddShapesAreRight) {
  const std::pair<const char*, const char*> cases[] = {
      {"(x - mean(x, (0, 2, 3), keepdims=True)) * w[:, None, None]", "x=bf16[6,5,7,7] w=bf16[5]"},
      {"(x - mean(x, (0, 2, 3), keepdims=True)) * w[:, None, None]", "x=bf16[4,3,12,12] w=bf16[3]"},
      {"max(x, (1, 2))", "x=f16[3,14,14,6]"},
      {"max(x.reshape(3, 5, 7, 2, 7, 2), (3, 5))", "x=f16[3,5,14,14]"},
      {"log_softmax(x)", "x=bf16[1001,7]"},
      {"softmax(x)", "x=f32[3,1001]"},
      {"softmax(x)", "x=bf16[2,50257]"},
      {"sum(abs(x), 0)", "x=f32[20000,3]"},
      {"x @ w", "x=f32[1000,3] w=f32[3,3]"},
      {"x.transpose(0, 2, 3, 1) + 1", "x=bf16[2,40,7,9]"},
      {"q = e4m3(x); return q, q.T", "x=bf16[80,144]"},
      {"x.T + y.T", "x=f64[200,72] y=f64[200,72]"},
      {"max(x.transpose(0, 3, 1, 2).reshape(3, 24, 5, 2, 5, 2), (3, 5))", "x=bf16[3,10,10,24]"},
      {"x[...] = softmax(x)", "x=bf16[9,1025]"},
      {"x @ w", "x=bf16[300,768] w=bf16[768,3]"},
      {"argmax(x, 0)", "x=f32[300,40]"},
      {"argmin(x, 1)", "x=i8[3,700,5]"},
      {"sum(abs(x) * m[..., None], 1) / sum(m, 1)[:, None]", "x=bf16[4,513,512] m=bool[4,513]"},
      {"x @ w[argmax(s)]", "x=bf16[4,64] w=bf16[3,64,32] s=f32[3]"},
  };
  for (const auto& [text, signature] : cases) expect_as_reference(text, signature);
}

// Only a GPU can fail the comparison, since the fault is the assembler's.
TEST(Kernels, IntegersAvoidTheNegationsThatPtxasGetsWrong) {
  for (const auto& [type, scale] : {std::pair("i16", 1 << 12), std::pair("i32", 1 << 28)}) {
    const std::string signature = fmt::format("x={}[64,128]", type);
    const std::string text = fmt::format(
        "w = x * {} + x[:, ::-1] * 8\n"
        "return max(-w, -1), min(0 - x, -1), max((w + 1) * -1, -1), min(abs(w), -1), where(-w > x, -w, x)",
        scale);
    expect_as_reference(text, signature);
    const Plan plan = Trial(text, signature, {.device = "ref"}).plan("sm_90");
    const std::string ptx = compile_cached(plan.variants.at(0), plan.arch)->ptx;
    for (const char* instruction : {"neg.s", "abs.s"}) EXPECT_EQ(ptx.find(instruction), std::string::npos) << type;
  }
}

TEST(Kernels, ASumOfAFewTensorsIsStoredInVectors) {
  const std::string source =
      Trial("sum(x, 0)", "x=bf16[3,40,256]", {.device = "ref"}).plan("sm_90").variants.at(0).source;
  EXPECT_NE(source.find("store16("), std::string::npos);
  EXPECT_EQ(source.find("store2("), std::string::npos);
}

TEST(Kernels, AReadAfterAStoreCopiesNothing) {
  const char* const signature = "c=f32[5000,16] s=i32[1] k=f32[1,16] i=i32[40]";
  for (const char* text : {"c[s] = k; y = c[i]", "c[s] = k; return c[i], c[s] * 2"}) {
    expect_as_reference(text, signature);
    for (const auto& kernel : Trial(text, signature, {.device = "sim"}).run().traffic)
      EXPECT_LT(kernel.loaded, 8000) << text;
  }
  for (const char* text : {"old = c[i]; c[s] = k; y = c[s] + old", "c[s] = k; y = c[i]; c[s + 1] = y[:1] + 1; return y",
                           "a = c[i[:1]] * 2; c[s] = a; k[...] = c[s] + k"})
    expect_as_reference(text, signature);
}

TEST(Kernels, NoLoadOfSharedMemoryIsWidenedPastItsArray) {
  for (const char* arch : {"sm_90", "sm_100", "sm_120"})
    expect_as_reference("a = all(x[1:].reshape(7, 416), 1); a[:0:-3] = a[:0:-3]; return a", "x=bool[2913]", arch);
}

TEST(Kernels, LongProgramsAreRight) {
  const Case cases[] = {
      {"for i in range(40): x[:, i] = x[:, i] + 1", "x=f32[9,64]", 1},
      {"for i in range(1, 30, 2): x[:, i] = x[:, i - 1] + x[:, i - 2]", "x=f32[9,64]", 1},
      {"y = x\nfor i in range(12): y = concatenate([y, x + i], 1)\nreturn y", "x=f32[3,5]", 1},
      {"y = x\nfor i in range(9): y = concatenate([y, y[::-1]])\nreturn y", "x=f32[3]", 2},
      {"f32([0.5, -1, 2, inf, 4, 5, 6, 7, 8, 9, 10])[i] * 2", "i=i32[16]", 1},
      {"e2m1([[0, 1, 2, 3, 4], [6, -1, -2, -3, -4]])[:, i] * x", "i=i32[7] x=f32[7]", 1},
  };
  for (const Case& c : cases) EXPECT_EQ(expect_as_reference(c.text, c.signature).kernels, c.kernels) << c.text;
  // This one reuses its workspace many times over.
  expect_as_reference("y = x\nfor i in range(20): y = y - max(y, i % 2, keepdims=True) / 2\nreturn y", "x=f32[40,48]");
}

TEST(Kernels, ARowThatFitsOnTheChipIsLoadedOnce) {
  for (int length : {4096, 7168, 32000, 98304}) {
    Trial trial("softmax(x)", fmt::format("x=bf16[2,{}]", length), {.device = "sim"});
    EXPECT_EQ(trial.run().traffic.at(0).loaded, 2 * 2 * length);
  }
}

TEST(Kernels, SeamsDoNotMultiplyTheTraffic) {
  const std::pair<const char*, const char*> cases[] = {
      {"concatenate([x, y], -1)", "x=bf16[8,4096] y=bf16[8,4096]"},
      {"topk(x, 5)[1]", "x=bf16[1,50257]"},
      {"x * c + concatenate([-x[..., 64:], x[..., :64]], -1) * s", "x=bf16[4,9,128] c=bf16[9,128] s=bf16[9,128]"},
      {"a = x[..., 0::2]; b = x[..., 1::2]; stack([a - b, b + a], -1).reshape(x.shape)", "x=bf16[9,8,128]"},
  };
  for (const auto& [text, signature] : cases) {
    expect_as_reference(text, signature);
    Trial trial(text, signature, {.device = "sim"});
    EXPECT_LE(trial.run().traffic.at(0).loaded, 1.05 * 2 * static_cast<double>(trial.values("x").size())) << text;
  }
}

TEST(Kernels, AnOutputMayBeAnInput) {
  for (const char* text :
       {"y = x * 2", "y = x - max(x, -1, keepdims=True)", "y = x[:, ::-1]", "y = x[::-1]", "y = x.T"}) {
    Trial in_place(text, "x=f32[160,160]");
    Trial apart(text, "x=f32[160,160]", {.device = "ref"});
    in_place.alias("y", "x");
    in_place.run();
    apart.run();
    EXPECT_EQ(in_place.values("x"), apart.values("y")) << text;
  }
}

TEST(Kernels, NibblesAreUpdatedBesideThoseOfOtherBlocks) {
  for (const char* text : {"x[:, 1:] *= 2", "x[:, 2:] *= 2", "x[:, ::2] += 1"}) {
    for (const char* signature : {"x=e2m1[3,515]", "x=e2m1[300,6]"}) expect_as_reference(text, signature);
  }
}

TEST(Kernels, ASliceThatCanOnlyBeEmptyIsEmpty) {
  Trial trial("y = sum(x[2:-1:3]) + 5", "x=f32[0]");
  trial.run();
  EXPECT_EQ(trial.values("y"), std::vector<double>{5});
  EXPECT_EQ(Trial("y = rms_norm(x + x[2:-1:3], w, 1e-5)", "x=bf16[0] w=bf16[0]").run().kernels, 0);
}

TEST(Kernels, ANanRowLeavesTheOthersAlone) {
  const char* const texts[] = {"y = softmax(x)", "y = e4m3(x / max(abs(x), -1, keepdims=True))",
                               "y = x * rsqrt(mean(x * x, -1, keepdims=True))"};
  for (const char* text : texts) {
    for (int length : {24, 4096}) {
      Trial trial(text, fmt::format("x=bf16[5,{}]", length));
      trial.run();
      const std::vector<Bits> clean = trial.tensor("y").read();
      std::vector<Bits> x = trial.tensor("x").read();
      x[2 * length + 3] = encode_float(bf16, NAN);
      trial.tensor("x").write(x);
      trial.run();
      std::vector<Bits> spoilt = trial.tensor("y").read();
      EXPECT_TRUE(std::isnan(trial.values("y")[2 * length])) << text;
      std::copy_n(clean.begin() + 2 * length, length, spoilt.begin() + 2 * length);
      EXPECT_EQ(spoilt, clean) << text;
    }
  }
}

TEST(Kernels, BatchInvariantRowsKeepTheirBits) {
  for (int length : {2048, 40000}) {
    const auto first_rows = [&](int rows) {
      Trial trial("y = sum(x, -1)", fmt::format("x=f32[{},{}]", rows, length),
                  {.device = test_device("sm_75"), .batch_invariant = true});
      trial.run();
      const std::vector<Bits> all = trial.tensor("y").read();
      return std::vector(all.begin(), all.begin() + 8);
    };
    EXPECT_EQ(first_rows(8), first_rows(41));  // the target has 40 multiprocessors
  }
}

TEST(Kernels, OffsetsPass31Bits) {
  constexpr std::int64_t kStride = (std::int64_t{1} << 31) + 16;
  constexpr std::size_t kBytes = 2 * kStride + 16;
  // Only the pages that are touched take memory.
  void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  auto* bytes = static_cast<std::uint8_t*>(memory);
  for (int row = 0; row < 3; ++row) std::iota(bytes + row * kStride, bytes + row * kStride + 16, 20 * row);
  const Program program("x += 1", {.device = "sim"});
  program({{"x", TensorView(bytes, u8, {3, 16}, {kStride, 1})}});
  program({{"x", TensorView(bytes + 2 * kStride + 15, u8, {3, 16}, {-kStride, -1})}});
  for (int i = 0; i < 48; ++i) EXPECT_EQ(bytes[i / 16 * kStride + i % 16], i / 16 * 20 + i % 16 + 2);
  munmap(memory, kBytes);
}

// The best k positions, ties to the lower, and how far the last is ahead of the next or of any neighbour.
std::pair<std::vector<int>, double> best_of(std::span<const double> scores, int k) {
  std::vector<int> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return scores[a] > scores[b]; });
  double margin = HUGE_VAL;
  for (int i = 0; i < k; ++i) margin = std::min(margin, scores[order[i]] - scores[order[i + 1]]);
  order.resize(k);
  return {order, margin};
}

TEST(Kernels, TheRouterEqualsPlainLoopsAt16384Tokens) {
  constexpr int kTokens = 16384;
  Trial trial("y, indices = fused_add_topk_div(x, bias, 8, 4, 2, 8, scale=2.5)", "x=bf16[16384,256] bias=f32[256]");
  EXPECT_EQ(trial.run().kernels, 1);
  const std::vector<double> x = trial.values("x");
  const std::vector<double> bias = trial.values("bias");
  const std::vector<double> y = trial.values("y");
  const std::vector<double> indices = trial.values("indices");
  int checked = 0;
  for (int token = 0; token < kTokens; ++token) {
    const auto score = [&](int expert) { return 1 / (1 + std::exp(-x[token * 256 + expert])); };
    std::vector<double> biased(256);
    std::vector<double> group_scores(8);
    for (int expert = 0; expert < 256; ++expert) biased[expert] = score(expert) + bias[expert];
    for (int group = 0; group < 8; ++group) {
      for (int member : best_of(std::span(biased).subspan(32 * group, 32), 2).first)
        group_scores[group] += biased[32 * group + member];
    }
    const auto [groups, group_margin] = best_of(group_scores, 4);
    for (int expert = 0; expert < 256; ++expert)
      biased[expert] *= static_cast<double>(std::count(groups.begin(), groups.end(), expert / 32));
    const auto [experts, margin] = best_of(biased, 8);
    if (std::min(group_margin, margin) < 1e-5) continue;  // within the error that sigmoid is allowed
    ++checked;
    const double total =
        std::accumulate(experts.begin(), experts.end(), 0.0, [&](double sum, int e) { return sum + score(e); });
    for (int i = 0; i < 8; ++i) {
      ASSERT_EQ(indices[token * 8 + i], experts[i]) << "token " << token;
      ASSERT_NEAR(y[token * 8 + i], score(experts[i]) / total * 2.5, 1e-5) << "token " << token;
    }
  }
  EXPECT_GT(checked, kTokens * 0.99);
}

TEST(Kernels, ReadASliceThatWasStoredAtARunTimePlace) {
  for (const char* n : {"0", "20", "27"}) {
    for (const char* text : {"k[:, n:n + 3] = q; y = k * 2", "y = concatenate([k[:, :n], q, k[:, n:]], 1)"})
      expect_as_reference(text, std::string("k=f32[2,30,8] q=f32[2,3,8] n=") + n);
  }
}

}  // namespace
}  // namespace frit::testing
