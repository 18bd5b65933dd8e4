#include <llvm/ADT/SmallVector.h>

#include "frit/tensor_view.h"
#include "support/error.h"
#include "support/text.h"

namespace frit {
namespace {

struct Encoding {
  int code;  // a DLDataTypeCode
  int bits;
  DType type;
};

// Code 8 is absent on purpose: DLPack's plain e4m3 has infinities, and is not CUDA's.
constexpr Encoding kEncodings[] = {
    {2, 32, f32},  {4, 16, bf16}, {2, 16, f16},    {2, 64, f64}, {10, 8, e4m3}, {12, 8, e5m2},     {11, 8, e4m3fnuz},
    {14, 8, e8m0}, {17, 4, e2m1}, {6, 8, boolean}, {0, 8, i8},   {0, 16, i16},  {13, 8, e5m2fnuz}, {0, 32, i32},
    {0, 64, i64},  {1, 8, u8},    {1, 16, u16},    {1, 32, u32}, {1, 64, u64},
};

DType decode(int code, int bits) {
  for (const Encoding& encoding : kEncodings) {
    if (encoding.code == code && encoding.bits == bits) return encoding.type;
  }
  fail("frit has no element type for DLPack's code {} with {} bits", code, bits);
}

std::int64_t times_lanes(std::int64_t count, int lanes) {
  if (__builtin_mul_overflow(count, lanes, &count)) fail("a DLPack tensor is larger than any memory");
  return count;
}

}  // namespace

TensorView TensorView::from_dlpack(void* data, std::uint64_t byte_offset, int code, int bits, int lanes, int rank,
                                   const std::int64_t* shape, const std::int64_t* strides) {
  if (rank < 0 || (rank > 0 && shape == nullptr) || lanes < 1) {
    fail("a DLPack tensor is malformed: it has {} axes, {} shape and {} lanes", rank, shape ? "a" : "no", lanes);
  }
  const DType type = decode(code, bits);
  void* first = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(data) + byte_offset);
  const std::span<const std::int64_t> sizes(shape, rank);
  const std::span<const std::int64_t> steps(strides, strides == nullptr ? 0 : rank);
  if (lanes == 1) return {first, type, sizes, steps};
  if (rank == 0) return {first, type, {lanes}};

  // The lanes become part of the last axis.
  if (!steps.empty() && sizes.back() > 1 && steps.back() != 1) {
    fail("a tensor of packed {} must be contiguous along its last axis, but has the strides [{}]", dtype_name(type),
         join(steps));
  }
  llvm::SmallVector<std::int64_t> wide_sizes(sizes.begin(), sizes.end());
  llvm::SmallVector<std::int64_t> wide_steps;
  wide_sizes.back() = times_lanes(sizes.back(), lanes);
  for (const std::int64_t step : steps) wide_steps.push_back(times_lanes(step, lanes));
  if (!steps.empty()) wide_steps.back() = 1;
  return {first, type, wide_sizes, wide_steps};
}

}  // namespace frit
