#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

namespace frit {

// A quick 128-bit identity for values in memory. It is the same in every run, so orders that follow from it are too.
struct Fingerprint {
  std::uint64_t low = 0x243f6a8885a308d3;
  std::uint64_t high = 0x13198a2e03707344;

  Fingerprint& add(std::uint64_t word) {
    low = mix(low ^ word);
    high = mix(high + low + word);
    return *this;
  }
  Fingerprint& add(const Fingerprint& other) { return add(other.low).add(other.high); }
  auto operator<=>(const Fingerprint&) const = default;

  struct Hash {
    std::size_t operator()(const Fingerprint& fingerprint) const { return fingerprint.high; }
  };

 private:
  // The finaliser of SplitMix64.
  static std::uint64_t mix(std::uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }
};

}  // namespace frit
