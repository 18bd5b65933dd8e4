#pragma once

#include <concepts>
#include <type_traits>

#include "frit/dtype.h"

// CUDA's own types. Their names are enough, so frit needs none of CUDA's headers.
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;
struct __nv_fp8_e4m3;
struct __nv_fp8x2_e4m3;
struct __nv_fp8x4_e4m3;
struct __nv_fp8_e5m2;
struct __nv_fp8x2_e5m2;
struct __nv_fp8x4_e5m2;
struct __nv_fp8_e8m0;
struct __nv_fp8x2_e8m0;
struct __nv_fp8x4_e8m0;
struct __nv_fp4x2_e2m1;
struct __nv_fp4x4_e2m1;

namespace frit {

// The type of the elements that a T holds, as `value`. Specialise it for a type of your own.
template <class T>
struct ElementOf {};

namespace detail {

template <class T, class... Choices>
concept OneOf = (std::same_as<T, Choices> || ...);

// Plain char is left out: whether it is signed depends on the machine.
template <class T>
concept Integer = OneOf<T, signed char, short, int, long, long long, unsigned char, unsigned short, unsigned,
                        unsigned long, unsigned long long>;

template <Integer T>
constexpr DType integer_element() {
  if (std::is_signed_v<T>) return sizeof(T) == 1 ? i8 : sizeof(T) == 2 ? i16 : sizeof(T) == 4 ? i32 : i64;
  return sizeof(T) == 1 ? u8 : sizeof(T) == 2 ? u16 : sizeof(T) == 4 ? u32 : u64;
}

}  // namespace detail

template <>
struct ElementOf<double> : std::integral_constant<DType, f64> {};
template <>
struct ElementOf<float> : std::integral_constant<DType, f32> {};
template <>
struct ElementOf<bool> : std::integral_constant<DType, DType::boolean> {};
template <detail::Integer T>
struct ElementOf<T> : std::integral_constant<DType, detail::integer_element<T>()> {};
template <detail::OneOf<__half, __half2> T>
struct ElementOf<T> : std::integral_constant<DType, f16> {};
template <detail::OneOf<__nv_bfloat16, __nv_bfloat162> T>
struct ElementOf<T> : std::integral_constant<DType, bf16> {};
template <detail::OneOf<__nv_fp8_e4m3, __nv_fp8x2_e4m3, __nv_fp8x4_e4m3> T>
struct ElementOf<T> : std::integral_constant<DType, e4m3> {};
template <detail::OneOf<__nv_fp8_e5m2, __nv_fp8x2_e5m2, __nv_fp8x4_e5m2> T>
struct ElementOf<T> : std::integral_constant<DType, e5m2> {};
template <detail::OneOf<__nv_fp8_e8m0, __nv_fp8x2_e8m0, __nv_fp8x4_e8m0> T>
struct ElementOf<T> : std::integral_constant<DType, e8m0> {};
template <detail::OneOf<__nv_fp4x2_e2m1, __nv_fp4x4_e2m1> T>
struct ElementOf<T> : std::integral_constant<DType, e2m1> {};

}  // namespace frit
