#include "frit/c_api.h"

#include <gtest/gtest.h>

#include <fstream>
#include <iterator>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "frit/frit.h"

namespace {

using Kernel = std::unique_ptr<frit_kernel, void (*)(frit_kernel*)>;
constexpr frit_options kOnSimulator{sizeof(frit_options), "sim"};

Kernel compile(const char* text, const std::vector<const char*>& signature,
               const frit_options& options = kOnSimulator) {
  frit_kernel* kernel = nullptr;
  EXPECT_EQ(frit_compile(text, signature.data(), signature.size(), &options, &kernel), FRIT_OK) << frit_last_error();
  return {kernel, frit_kernel_destroy};
}

testing::AssertionResult refused(frit_status status, const char* words) {
  if (status == FRIT_ERROR_INPUT && std::string(frit_last_error()).find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "status " << status << ": " << frit_last_error();
}

// Programs that were compiled against any earlier header rely on these.
static_assert(sizeof(frit_argument) == 32 && offsetof(frit_argument, shape) == 16);
static_assert(sizeof(frit_parameter) == 24 && offsetof(frit_parameter, rank) == 16);
static_assert(offsetof(frit_options, flags) == 16 && offsetof(frit_options, bundle_count) == 32);

TEST(CApi, NumbersTheTypesAsCppDoes) {
  std::string names;
  for (const int type :
       {FRIT_F64, FRIT_F32, FRIT_F16, FRIT_BF16, FRIT_E4M3, FRIT_E5M2, FRIT_E4M3FNUZ, FRIT_E5M2FNUZ, FRIT_E2M1,
        FRIT_E8M0, FRIT_BOOL, FRIT_I8, FRIT_I16, FRIT_I32, FRIT_I64, FRIT_U8, FRIT_U16, FRIT_U32, FRIT_U64}) {
    names.append(frit::dtype_name(static_cast<frit::DType>(type))).append(" ");
  }
  EXPECT_EQ(names, "f64 f32 f16 bf16 e4m3 e5m2 e4m3fnuz e5m2fnuz e2m1 e8m0 bool i8 i16 i32 i64 u8 u16 u32 u64 ");
}

TEST(CApi, ACompileTimeArgumentIsNoParameter) {
  const Kernel kernel = compile("y = t(x if b is None else x + b)", {"x=f32[?]", "b=None", "t=dtype(f16)"},
                                {sizeof(frit_options), "ref"});
  const frit_parameter* parameters = nullptr;
  size_t count = 0;
  ASSERT_EQ(frit_kernel_parameters(kernel.get(), &parameters, &count), FRIT_OK);
  ASSERT_EQ(count, 2);
  EXPECT_EQ(parameters[1].type, FRIT_F16);
}

TEST(CApi, DescribesAndLaunchesAKernel) {
  const Kernel kernel =
      compile("t += n\ny = where(on, x, 0).T * s", {"t=i32[1]", "n=int", "on=bool", "x=f32[?,?]", "s=float"},
              {sizeof(frit_options), "ref"});
  const frit_parameter* parameters = nullptr;
  size_t count = 0;
  ASSERT_EQ(frit_kernel_parameters(kernel.get(), &parameters, &count), FRIT_OK);
  std::string described;
  for (const auto& [name, role, type, rank] : std::span(parameters, count)) {
    described += name + std::to_string(role) + std::to_string(rank) + " ";
  }
  EXPECT_EQ(described, "t31 n00 on00 x12 s00 y22 ");

  int32_t t = 1;
  const int64_t n = 4;
  const bool on = true;
  const float x[] = {1, 2, 3, 4, 5, 6};
  const double s = 0.5;
  std::vector<float> y(3);
  const int64_t shape[] = {1, 3};
  const int64_t strides[] = {6, 2};
  int64_t y_shape[2] = {};
  const frit_argument arguments[] = {{&t, FRIT_I32, 1, shape},      {&n, FRIT_I64, FRIT_SCALAR},
                                     {&on, FRIT_BOOL, FRIT_SCALAR}, {x, FRIT_F32, 2, shape, strides},
                                     {&s, FRIT_F64, FRIT_SCALAR},   {y.data(), FRIT_F32, 2, y_shape}};
  ASSERT_EQ(frit_kernel_output_shape(kernel.get(), arguments, 5, 5, y_shape), FRIT_OK) << frit_last_error();
  EXPECT_EQ(y_shape[0], 3);
  EXPECT_EQ(y_shape[1], 1);
  ASSERT_EQ(frit_kernel_launch(kernel.get(), arguments, 6, nullptr, nullptr, 0), FRIT_OK) << frit_last_error();
  EXPECT_EQ(t, 5);
  EXPECT_EQ(y, (std::vector<float>{0.5, 1.5, 2.5}));
  EXPECT_TRUE(refused(frit_kernel_output_shape(kernel.get(), arguments, 5, 3, y_shape), "not an output"));
  EXPECT_TRUE(refused(frit_kernel_output_shape(kernel.get(), arguments, 5, 6, y_shape), "not an output"));
}

TEST(CApi, LaunchesWithTheWorkspaceThatItAsksFor) {
  const Kernel kernel = compile("x[...] = x[::-1]", {"x=i32[50000]"});
  std::vector<int32_t> x(50000);
  x[1] = 7;
  const int64_t size = 50000;
  const frit_argument argument{x.data(), FRIT_I32, 1, &size};
  size_t bytes = 0;
  ASSERT_EQ(frit_kernel_workspace_bytes(kernel.get(), &argument, 1, &bytes), FRIT_OK);
  EXPECT_TRUE(refused(frit_kernel_launch(kernel.get(), &argument, 1, nullptr, nullptr, 0), "workspace"));
  std::vector<char> workspace(bytes);
  ASSERT_EQ(frit_kernel_launch(kernel.get(), &argument, 1, nullptr, workspace.data(), bytes), FRIT_OK);
  EXPECT_EQ(x[1], 0);
  EXPECT_EQ(x[49998], 7);
}

TEST(CApi, RunsFromABundle) {
  const std::string manifest = testing::TempDir() + "frit_c_api_" + std::to_string(getpid());
  const std::string path = manifest + ".bundle";
  std::ofstream(manifest)
      << "architectures = ['sm_90']\n[[kernel]]\nprogram = 'y = x + 41'\nsignature = ['x=i32[1]']\n";
  frit::build_bundle(manifest, path);
  std::ifstream file(path, std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  frit_bundle* bundles[2] = {};
  ASSERT_EQ(frit_bundle_from_file(path.c_str(), &bundles[0]), FRIT_OK);
  ASSERT_EQ(frit_bundle_from_memory(bytes.data(), bytes.size(), &bundles[1]), FRIT_OK);
  std::remove(manifest.c_str());
  std::remove(path.c_str());

  for (frit_bundle*& bundle : bundles) {
    const uint64_t hits = frit::counters().bundle_hits;
    const Kernel kernel = compile("y = x + 41", {"x=i32[1]"}, {sizeof(frit_options), "sim", 0, &bundle, 1});
    frit_bundle_destroy(bundle);
    EXPECT_GT(frit::counters().bundle_hits, hits);
    int32_t values[] = {1, 0};
    const int64_t one = 1;
    const frit_argument arguments[] = {{&values[0], FRIT_I32, 1, &one}, {&values[1], FRIT_I32, 1, &one}};
    EXPECT_EQ(frit_kernel_launch(kernel.get(), arguments, 2, nullptr, nullptr, 0), FRIT_OK);
    EXPECT_EQ(values[1], 42);
  }
  EXPECT_TRUE(refused(frit_bundle_from_memory(bytes.data(), bytes.size() / 2, &bundles[0]), "bundle"));
  EXPECT_EQ(bundles[0], nullptr);
}

TEST(CApi, TakesOptionsFromALaterHeaderOnlyIfTheNewOnesAreUnset) {
  struct {
    frit_options options;
    uint64_t later;
  } grown{{sizeof grown, "ref"}, 0};
  const char* signature = "x=f32[2]";
  frit_kernel* kernel = nullptr;
  EXPECT_EQ(frit_compile("-x", &signature, 1, &grown.options, &kernel), FRIT_OK);
  frit_kernel_destroy(kernel);
  grown.later = 1;
  EXPECT_TRUE(refused(frit_compile("-x", &signature, 1, &grown.options, &kernel), "this release"));
  grown = {{sizeof grown, "ref", 8}, 0};
  EXPECT_TRUE(refused(frit_compile("-x", &signature, 1, &grown.options, &kernel), "this release"));
  grown = {};
  EXPECT_TRUE(refused(frit_compile("-x", &signature, 1, &grown.options, &kernel), "struct_size"));
}

TEST(CApi, NamesEachMistake) {
  frit_kernel* none = nullptr;
  EXPECT_TRUE(refused(frit_compile("y = (", nullptr, 0, &kOnSimulator, &none), "1:"));
  EXPECT_TRUE(refused(frit_compile(nullptr, nullptr, 0, &kOnSimulator, &none), "'program' is null"));
  EXPECT_TRUE(refused(frit_compile("-x", nullptr, 1, &kOnSimulator, &none), "'signature' is null"));
  EXPECT_TRUE(refused(frit_compile("-x", nullptr, 0, &kOnSimulator, nullptr), "'kernel' is null"));
  EXPECT_TRUE(refused(frit_kernel_launch(nullptr, nullptr, 0, nullptr, nullptr, 0), "'kernel' is null"));

  const Kernel kernel = compile("x += 1", {"x=f32[2]"}, {sizeof(frit_options), "ref"});
  float x[2] = {};
  const int64_t two = 2;
  const std::pair<frit_argument, const char*> mistakes[] = {
      {{x, 257, 1, &two}, "unknown type 257"},    {{x, FRIT_F32, -2, &two}, "rank -2"},
      {{x, FRIT_F32, 1, nullptr}, "no shape"},    {{x, FRIT_F32, FRIT_SCALAR}, "must be FRIT_F64"},
      {{nullptr, FRIT_F64, FRIT_SCALAR}, "null"}, {{x, FRIT_I32, 1, &two}, "i32"}};
  for (const auto& [argument, words] : mistakes) {
    EXPECT_TRUE(refused(frit_kernel_launch(kernel.get(), &argument, 1, nullptr, nullptr, 0), words));
  }
  std::thread([] { EXPECT_STREQ(frit_last_error(), ""); }).join();
}

}  // namespace
