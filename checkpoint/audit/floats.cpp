#include "checkpoint/audit/floats.h"

#include <llvm/Support/MemoryBuffer.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <mutex>

#include "support/error.h"

namespace frit::audit {
namespace {

template <class T>
T load(const char* base, std::size_t index) {
  T value;
  std::memcpy(&value, base + index * sizeof(T), sizeof(T));
  return value;
}

float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  const std::uint32_t toward_zero = std::bit_cast<std::uint32_t>(nearest) - (std::fabs(nearest) > std::fabs(value));
  return std::bit_cast<float>(toward_zero | 1);
}

// The value of each code of a narrow float.
const std::vector<float>& values_of(DType type) {
  static std::array<std::vector<float>, kAllTypes.size()> tables;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::vector<float>& table = tables[static_cast<int>(type)];
  for (Bits code = table.size(); code >> dtype_bits(type) == 0; ++code) {
    table.push_back(static_cast<float>(decode_float(type, code)));
  }
  return table;
}

}  // namespace

void check_target(DType to) {
  if (is_narrow_float(to) && to != e8m0) return;
  fail("cannot narrow to {}; write f16, bf16, e4m3, e5m2, e4m3fnuz, e5m2fnuz or e2m1", dtype_name(to));
}

void release_pages(const SharedBytes& bytes) {
  if (!std::get_deleter<std::default_delete<llvm::MemoryBuffer>>(bytes.owner)) return;
  const auto* file = static_cast<const llvm::MemoryBuffer*>(bytes.owner.get());
  if (file->getBufferKind() != llvm::MemoryBuffer::MemoryBuffer_MMap) return;
  // A page fault also maps neighbouring pages, which may be those that were let go of last time.
  constexpr std::ptrdiff_t kNeighbourhood = 2 << 20;
  const std::ptrdiff_t start = bytes.view.data() - file->getBufferStart(), page = getpagesize();
  const std::ptrdiff_t first = std::max<std::ptrdiff_t>(start - kNeighbourhood, 0) / page * page;
  madvise(const_cast<char*>(file->getBufferStart()) + first, start + std::ssize(bytes.view) - first, MADV_DONTNEED);
}

void load_floats(const HostTensor& tensor, std::int64_t begin, std::span<float> values, FromDouble from_double) {
  const DType type = tensor.type;
  const SharedBytes bytes = tensor.bytes.slice(byte_count(type, begin), byte_count(type, std::ssize(values)));
  const char* source = bytes.view.data();
  if (type == f32) {
    std::memcpy(values.data(), source, values.size_bytes());
  } else if (type == f64) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto wide = load<double>(source, i);
      values[i] = from_double == FromDouble::to_odd ? round_to_odd(wide) : static_cast<float>(wide);
    }
  } else if (const std::vector<float>& table = values_of(type); dtype_bits(type) == 16) {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = table[load<std::uint16_t>(source, i)];
  } else {
    for (std::int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = table[read_element(tensor.data(), type, begin + i)];
  }
  release_pages(bytes);
}

Range range_of_doubles(const HostTensor& tensor, std::int64_t begin, std::int64_t count) {
  Range range;
  for (std::int64_t i = begin; i < begin + count; ++i) {
    const double magnitude = std::fabs(load<double>(tensor.bytes.view.data(), i));
    if (magnitude != 0 && std::isfinite(magnitude)) range.add({magnitude, magnitude});
  }
  return range;
}

Encoder::Encoder(DType to, Rounding rounding)
    : to_(to), dropped_bits_(kSingleMantissaBits - float_format(to).mantissa_bits - 1) {
  const auto code_of = [&](std::uint32_t key) {
    return static_cast<std::uint16_t>(
        encode_float(to, std::bit_cast<float>(key >> 1 << dropped_bits_ | (key & 1)), rounding));
  };
  codes_.resize(std::size_t{2} << (32 - dropped_bits_));
  const std::uint32_t per_exponent = 2U << (kSingleMantissaBits - dropped_bits_);
  for (std::uint32_t first = 0; first < codes_.size(); first += per_exponent) {
    // Most exponents are out of the type's range, and have one code.
    const bool is_flat = code_of(first) == code_of(first + per_exponent - 1);
    codes_[first] = code_of(first);
    for (std::uint32_t key = first + 1; key < first + per_exponent; ++key) {
      codes_[key] = is_flat ? codes_[first] : code_of(key);
    }
  }

  const auto first_kept = std::partition_point(codes_.begin(), codes_.begin() + (kInfinityBits >> dropped_bits_ << 1),
                                               [](std::uint16_t code) { return code == 0; });
  const auto key = static_cast<std::uint32_t>(first_kept - codes_.begin());
  least_kept_ = key >> 1 << dropped_bits_ | (key & 1);
  // Half a step past the largest value is a tie, which goes down if that value is even.
  const auto top = std::bit_cast<std::uint32_t>(static_cast<float>(float_format(to).max));
  least_overflow_ = top + (1U << dropped_bits_) + (~top >> (dropped_bits_ + 1) & 1);
}

Encoder::Losses Encoder::losses(std::span<const float> values) const {
  Losses losses;
  for (const float value : values) {
    // Each range takes one comparison, since what lies below it wraps round.
    const std::uint32_t bits = std::bit_cast<std::uint32_t>(value) & kMagnitudeMask;
    losses.underflow += bits - 1 < least_kept_ - 1 ? 1 : 0;
    losses.overflow += bits - least_overflow_ < kInfinityBits - least_overflow_ ? 1 : 0;
  }
  return losses;
}

std::string Encoder::encode(std::span<const float> values) const {
  std::string bytes(byte_count(to_, std::ssize(values)), '\0');
  char* out = bytes.data();
  if (dtype_bits(to_) == 16) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const std::uint16_t narrow = code(values[i]);
      std::memcpy(out + 2 * i, &narrow, sizeof narrow);
    }
  } else if (to_ == e2m1) {
    for (std::size_t i = 0; i < values.size(); i += 2) {
      out[i / 2] = static_cast<char>(code(values[i]) | code(values[i + 1]) << 4);
    }
  } else {
    for (std::size_t i = 0; i < values.size(); ++i) out[i] = static_cast<char>(code(values[i]));
  }
  return bytes;
}

}  // namespace frit::audit
