// What differs between machines of one architecture: the number of multiprocessors, and the release of NVRTC.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "api/manifest.h"
#include "api/prepared.h"
#include "api/signature.h"
#include "runtime/jit.h"
#include "tests/harness/random.h"
#include "tests/harness/tensor.h"

namespace frit::testing {
namespace {

TEST(PartialSums, AreOneForEachMultiprocessorOfTheChip) {
  constexpr int kRows = 600, kColumns = 64;
  const std::string text = "y = x / max(x, -1, keepdims=True); total = sum(y, 0); return y, total";
  const ManifestKernel for_sm_80{.program = text, .signature = {"x=f32[?,64]"}, .architectures = {"sm_80"}};
  const std::string bytes = compile_bundle({&for_sm_80, 1}, {});
  const Bundle bundle = Bundle::from_memory(bytes.data(), bytes.size());
  // The simulator's chips are an A100, an A40, a Jetson Orin and an RTX 4090.
  const std::pair<const char*, int> chips[] = {
      {"sim:sm_80", 108}, {"sim:sm_86", 84}, {"sim:sm_87", 16}, {"sim:sm_89", 128}};
  for (const auto& [device, multiprocessors] : chips) {
    for (const std::vector<Bundle>& bundles : {std::vector<Bundle>{}, std::vector{bundle}}) {
      Tensor x(device, f32, {kRows, kColumns}), y(device, f32, {kRows, kColumns}), total(device, f32, {kColumns});
      x.write(std::vector(kRows * kColumns, encode_float(f32, 3)));
      const std::vector<NamedArgument> arguments = {{"x", x.view()}, {"y", y.view()}, {"total", total.view()}};
      const Program program(text, {.device = device, .bundles = bundles});
      const std::uint64_t hits = counters().bundle_hits;
      EXPECT_EQ(program.workspace_bytes(arguments), multiprocessors * kColumns * sizeof(float)) << device;
      program(arguments);
      EXPECT_EQ(total.read(), std::vector(kColumns, encode_float(f32, kRows))) << device;
      EXPECT_EQ(counters().bundle_hits - hits, bundles.size()) << device;
    }
  }
}

// A kernel for sm_89 whose source takes the compiler for NVRTC 12.`minor`. Its PTX is left in `ptx`.
Kernel compile_as_if_by(int minor, const std::string& text, std::span<const NamedType> signature, std::string& ptx) {
  const Elaboration program = elaborate(*parse_program(text), parse_signature(signature));
  Plan plan = build_plan(program.graph, program.shape_env, parse_target("sm_89"), {}, Variants::first);
  Variant& variant = plan.variants.at(0);
  variant.source.insert(0, fmt::format("#undef __CUDACC_VER_MAJOR__\n#define __CUDACC_VER_MAJOR__ 12\n"
                                       "#undef __CUDACC_VER_MINOR__\n#define __CUDACC_VER_MINOR__ {}\n",
                                       minor));
  std::shared_ptr<const Code> code = compile_cached(variant, plan.arch);
  ptx = code->ptx;
  return make_kernel(std::make_unique<Prepared>(plan, Gpu::simulated(89), [=](const Plan&, int) { return code; }));
}

// PTX has the fp8 conversions for sm_89 from CUDA 12.1, and the fp8 mma from 12.4.
TEST(OldNvrtc, IsGivenNoFp8InstructionThatItLacks) {
  constexpr int kRows = 24, kDepth = 96;
  Random random(1);
  std::vector<int> a(kRows * kDepth), b(kRows * kDepth);
  std::vector<Bits> a_bits, b_bits, products, narrowed;
  for (int& value : a) a_bits.push_back(encode_float(e4m3, value = random.between(-4, 4)));
  for (int& value : b) b_bits.push_back(encode_float(e5m2, value = random.between(-4, 4)));
  for (int i = 0; i < kRows * kRows; ++i) {
    int total = 0;
    for (int k = 0; k < kDepth; ++k) total += a[i / kRows * kDepth + k] * b[i % kRows * kDepth + k];
    products.push_back(encode_float(f32, total));
    narrowed.push_back(encode_float(e4m3, total));
  }
  const NamedType signature[] = {{"a", "e4m3[24,96]"}, {"b", "e5m2[24,96]"}};
  for (const int minor : {0, 3, 4}) {
    std::string ptx;
    const Kernel kernel = compile_as_if_by(minor, "y = a @ b.T; return y, e4m3(y)", signature, ptx);
    EXPECT_EQ(ptx.find("e4m3x2") != std::string::npos, minor >= 1) << minor;
    EXPECT_EQ(ptx.find(".f32.e4m3.e5m2") != std::string::npos, minor >= 4) << minor;
    Tensor left("sim", e4m3, {kRows, kDepth}), right("sim", e5m2, {kRows, kDepth});
    Tensor wide("sim", f32, {kRows, kRows}), narrow("sim", e4m3, {kRows, kRows});
    left.write(a_bits);
    right.write(b_bits);
    kernel.launch({left.view(), right.view(), wide.view(), narrow.view()});
    EXPECT_EQ(wide.read(), products) << minor;
    EXPECT_EQ(narrow.read(), narrowed) << minor;
  }
}

}  // namespace
}  // namespace frit::testing
