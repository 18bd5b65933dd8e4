#include "tools/sim/multiplicand.h"

#include <cstring>

namespace frit::sim {
namespace {

// A table, because decoding a narrow subnormal costs the host a microcode assist.
template <const FloatFormat& kFormat>
const float* values_of() {
  static const std::vector<float> values = [] {
    std::vector<float> all(2 * kFormat.sign_bit());
    for (size_t code = 0; code < all.size(); ++code) all[code] = static_cast<float>(to_double(code, kFormat));
    return all;
  }();
  return values.data();
}

// Calls `action(Code{}, decode)`, where `decode` gives the value of one Code.
template <class Action>
void with_decoder(const Type& type, Action action) {
  if (!type.is_float()) {
    action(uint8_t{}, [sign = type.is_signed() ? 0x80 : 0](uint8_t code) { return (code ^ sign) - sign; });
  } else if (type.bits == 32) {
    action(uint32_t{}, [](uint32_t code) { return std::bit_cast<float>(code & 0xffffe000); });
  } else if (type.bits == 16) {
    const float* table = type.format == &kF16 ? values_of<kF16>() : values_of<kBf16>();
    action(uint16_t{}, [table](uint16_t code) { return table[code]; });
  } else {
    const float* table = type.format == &kE4m3 ? values_of<kE4m3>() : values_of<kE5m2>();
    action(uint8_t{}, [table](uint8_t code) { return table[code]; });
  }
}

}  // namespace

Type multiplicand_type(const Statement& s, std::string_view name) {
  if (name == ".f16") return {Type::kFloat, 16, 1, &kF16};
  if (name == ".bf16") return {Type::kFloat, 16, 1, &kBf16};
  if (name == ".tf32") return {Type::kFloat, 32, 1, &kF32};
  if (name == ".s8" || name == ".u8") return {name == ".s8" ? Type::kSigned : Type::kUnsigned, 8};
  s.check(name == ".e4m3" || name == ".e5m2", "is supported only for f16, bf16, tf32, e4m3, e5m2, s8 and u8");
  return {Type::kFloat, 8, 1, name == ".e4m3" ? &kE4m3 : &kE5m2};
}

bool can_mix(const Type& a, const Type& b) {
  return a.format == b.format || (a.bits == 8 && b.bits == 8 && a.is_float() == b.is_float());
}

void decode_chunk(const Type& type, const uint8_t* chunk, std::array<double, 16>& values) {
  with_decoder(type, [&](auto code, auto decode) {
    for (size_t i = 0; i < 16 / sizeof code; ++i) {
      std::memcpy(&code, chunk + i * sizeof code, sizeof code);
      values[i] = decode(code);
    }
  });
}

void unpack_fragment(const Type& type, const std::array<uint64_t, kWarpSize>& fragment, int step, Panel& panel) {
  with_decoder(type, [&](auto code, auto decode) {
    constexpr int kPerLane = 4 / sizeof code;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      for (int i = 0; i < kPerLane; ++i) {
        code = static_cast<decltype(code)>(fragment[lane] >> (i * 32 / kPerLane));
        panel[(4 * step + lane % 4) * kPerLane + i][lane / 4] = decode(code);
      }
    }
  });
}

}  // namespace frit::sim
