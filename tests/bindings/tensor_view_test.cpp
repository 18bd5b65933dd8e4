#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp8.h>
#include <gtest/gtest.h>

#include <type_traits>
#include <vector>

#include "frit/frit.h"

namespace frit {
namespace {

using Sizes = std::vector<std::int64_t>;

Sizes sizes(std::span<const std::int64_t> values) { return {values.begin(), values.end()}; }

template <class... T>
std::vector<DType> types_of() {
  return {TensorView(static_cast<T*>(nullptr), {4}).type()...};
}

TEST(TypedPointer, GivesTheElementType) {
  EXPECT_EQ((types_of<double, float, bool, std::int8_t, std::uint16_t, int, long long, std::uint64_t>()),
            (std::vector{f64, f32, boolean, i8, u16, i32, i64, u64}));
  EXPECT_EQ((types_of<__half, const __half2, __nv_bfloat16, __nv_bfloat162>()), (std::vector{f16, f16, bf16, bf16}));
  EXPECT_EQ((types_of<__nv_fp8_e4m3, __nv_fp8x4_e4m3, __nv_fp8x2_e5m2, __nv_fp8_e8m0, __nv_fp4x2_e2m1>()),
            (std::vector{e4m3, e4m3, e5m2, e8m0, e2m1}));
  // The first has no fixed sign, and the second holds one element in a byte where frit has two.
  static_assert(!std::is_constructible_v<TensorView, char*, Sizes>);
  static_assert(!std::is_constructible_v<TensorView, __nv_fp4_e2m1*, Sizes>);
}

TEST(TypedPointer, CountsSingleElementsAndKeepsConst) {
  const __half2 x[] = {{1.0F, 2.0F}, {3.0F, 500.0F}};
  __nv_fp8_e4m3 y[4];
  const Program program("y = x * 2", {.device = "sim"});
  program({{"x", TensorView(x, {2, 2}, {1, 2})}, {"y", TensorView(y, {2, 2})}});
  EXPECT_EQ((std::vector{float(y[0]), float(y[1]), float(y[2]), float(y[3])}), (std::vector<float>{2, 6, 4, 448}));
  EXPECT_THROW(program({{"x", TensorView(y, {4})}, {"y", TensorView(x, {4})}}), Error);
}

// The members of dlpack.h's struct that frit reads.
struct DLTensor {
  void* data;
  std::int32_t ndim;
  struct {
    std::uint8_t code, bits;
    std::uint16_t lanes;
  } dtype;
  std::int64_t* shape;
  std::int64_t* strides;
  std::uint64_t byte_offset;
};

TEST(DLPack, ReadsOffsetStridesAndLanes) {
  char memory[64];
  std::int64_t shape[] = {2, 3};
  std::int64_t strides[] = {5, 1};
  const TensorView plain(DLTensor{memory, 2, {4, 16, 1}, shape, nullptr, 6});
  EXPECT_EQ(plain.data(), memory + 6);
  EXPECT_EQ(plain.type(), bf16);
  EXPECT_EQ(sizes(plain.strides()), (Sizes{3, 1}));

  const TensorView packed(DLTensor{memory, 2, {17, 4, 2}, shape, strides, 0});
  EXPECT_EQ(packed.type(), e2m1);
  EXPECT_EQ(sizes(packed.shape()), (Sizes{2, 6}));
  EXPECT_EQ(sizes(packed.strides()), (Sizes{10, 1}));
  EXPECT_EQ(sizes(TensorView(DLTensor{memory, 0, {2, 16, 2}}).shape()), Sizes{2});
}

TEST(DLPack, RefusesWhatItCannotRepresent) {
  std::int64_t shape[] = {3};
  std::int64_t gaps[] = {2};
  std::int64_t huge[] = {INT64_MAX};
  const DLTensor refused[] = {
      {nullptr, 1, {8, 8, 1}, shape},  // the e4m3 that has infinities
      {nullptr, 1, {5, 64, 1}, shape}, {nullptr, 1, {17, 4, 2}, shape, gaps}, {nullptr, 1, {17, 4, 2}, huge},
      {nullptr, 1, {2, 32, 0}, shape}, {nullptr, -1, {2, 32, 1}, shape},      {nullptr, 1, {2, 32, 1}, nullptr},
  };
  for (const DLTensor& tensor : refused) EXPECT_THROW(TensorView{tensor}, Error) << &tensor - refused;
}

}  // namespace
}  // namespace frit
