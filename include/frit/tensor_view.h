#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "frit/dtype.h"
#include "frit/element.h"
#include "frit/list.h"

namespace frit {

// A tensor in the caller's memory. It copies the shape and the strides, and owns nothing else.
//
// `data` points to the element whose indices are all 0. Strides count elements, and may be zero or negative; with none
// the tensor is row-major. A view made from a pointer to const cannot be written.
class FRIT_API TensorView {
 public:
  TensorView(void* data, DType type, List<std::int64_t> shape, List<std::int64_t> strides = {})
      : TensorView(data, true, type, shape, strides) {}
  TensorView(const void* data, DType type, List<std::int64_t> shape, List<std::int64_t> strides = {})
      : TensorView(data, false, type, shape, strides) {}
  // A tensor with no memory yet, for asking about sizes.
  TensorView(std::nullptr_t, DType type, List<std::int64_t> shape, List<std::int64_t> strides = {})
      : TensorView(nullptr, true, type, shape, strides) {}
  // From a float*, a __half*, a __nv_fp8_e4m3* and so on. Sizes and strides count single elements even where the
  // pointer is to a packed type such as __half2.
  template <class T, DType kType = ElementOf<std::remove_const_t<T>>::value>
  TensorView(T* data, List<std::int64_t> shape, List<std::int64_t> strides = {})
      : TensorView(data, !std::is_const_v<T>, kType, shape, strides) {}
  // From a DLTensor, whose device is not looked at. Its lanes lengthen the last axis.
  template <class DLTensor, class = decltype(DLTensor::byte_offset)>
  explicit TensorView(const DLTensor& tensor)
      : TensorView(from_dlpack(tensor.data, tensor.byte_offset, tensor.dtype.code, tensor.dtype.bits,
                               tensor.dtype.lanes, tensor.ndim, tensor.shape, tensor.strides)) {}

  const void* data() const noexcept { return data_; }
  bool is_writable() const noexcept { return is_writable_; }
  DType type() const noexcept { return type_; }
  std::span<const std::int64_t> shape() const noexcept { return {axes(), rank_}; }
  std::span<const std::int64_t> strides() const noexcept { return {axes() + rank_, rank_}; }

 private:
  static constexpr std::size_t kInlineRank = 6;

  // The sizes, then the strides. Every launch makes and moves views, so the unused ones are neither set nor copied.
  struct FewAxes {
    explicit FewAxes(std::size_t rank) noexcept : count(rank <= kInlineRank ? 2 * rank : 0) {}
    FewAxes(const FewAxes& other) noexcept { *this = other; }
    FewAxes& operator=(const FewAxes& other) noexcept {  // NOLINT(bugprone-unhandled-self-assignment)
      count = other.count;
      for (std::size_t i = 0; i < 2 * kInlineRank && i < count; ++i) values[i] = other.values[i];
      return *this;
    }
    std::size_t count;
    std::int64_t values[2 * kInlineRank];
  };

  TensorView(const void* data, bool is_writable, DType type, List<std::int64_t> shape, List<std::int64_t> strides);
  static TensorView from_dlpack(void* data, std::uint64_t byte_offset, int code, int bits, int lanes, int rank,
                                const std::int64_t* shape, const std::int64_t* strides);
  const std::int64_t* axes() const noexcept { return rank_ <= kInlineRank ? few_axes_.values : many_axes_.data(); }

  const void* data_;
  std::size_t rank_;
  DType type_;
  bool is_writable_;
  FewAxes few_axes_;
  std::vector<std::int64_t> many_axes_;
};

}  // namespace frit
