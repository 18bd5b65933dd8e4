#include "checkpoint/audit/histogram.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

namespace frit::audit {
namespace {

constexpr int kExponents = 256;
constexpr std::int64_t kLoadElements = 1 << 16;
constexpr int kMinBinBits = 8;  // keeps the sums of squares within 64 bits
constexpr int kCountShift = 40;
constexpr int kMaxScaleLog2 = 126;  // the scale and its inverse are both normal in f32
constexpr double kMaxUnderflowShare = 0.01;
constexpr int kNegligibleLog2 = -11;  // beside a typical value, this is no more than that value's rounding to f16
constexpr double kNegligibleGain = 1e-6;

// A bin while it is being filled.
struct Cell {
  std::uint64_t count_and_sum = 0;
  std::uint64_t squares = 0;
};

double value_of(std::uint32_t bits) { return std::bit_cast<float>(bits); }

// Both of these are for normal doubles only.
int exponent_of(double value) { return static_cast<int>(std::bit_cast<std::uint64_t>(value) >> 52) - 1023; }
double power_of_two(int exponent) { return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52); }

// As if the exponent had no upper limit. The sum's last place is the format's step, so the adder does the rounding.
double rounded(const FloatFormat& format, double magnitude) {
  const double shifter = power_of_two(std::max(exponent_of(magnitude), 1 - format.bias) - format.mantissa_bits + 52);
  return (magnitude + shifter) - shifter;
}

// An f64 outside f32's range is binned at that range's end, so no scale may seem to bring it into the format's.
int greatest_scale_log2(const FloatFormat& format, const Range& range) {
  if (range.largest > FLT_MAX) return -kMaxScaleLog2 - 1;
  if (range.smallest >= FLT_TRUE_MIN) return kMaxScaleLog2;
  return std::min(exponent_of(format.min_subnormal()) - exponent_of(FLT_TRUE_MIN) - 1, kMaxScaleLog2);
}

// Whether all that can underflow is negligible beside most of the values, as a pruned or dead channel is.
bool underflow_is_negligible(const FloatFormat& format, const std::map<int, std::int64_t>& exponents) {
  const int least_typical = exponent_of(format.min_subnormal()) - 1 - kNegligibleLog2;
  std::int64_t majority = 0;
  for (const auto& [exponent, count] : exponents) majority += exponent >= least_typical ? count : -count;
  return majority > 0;
}

}  // namespace

struct Histogram::Outcome {
  std::int64_t subnormal = 0;
  std::int64_t underflow = 0;
  std::int64_t overflow = 0;
  double error = 0;
  double overflow_error = 0;  // what the error would be if nothing else were rounded
};

Histogram::Histogram(const HostTensor& tensor, std::int64_t begin, std::int64_t count, DType to) {
  const int bin_bits = std::max(float_format(to).mantissa_bits + 1, kMinBinBits);
  const int shift = kSingleMantissaBits - bin_bits;
  const std::uint32_t width = 1U << bin_bits, distance_mask = (1U << shift) - 1;

  // Each exponent has a row for the values on edges and one for the others. Few rows are ever made.
  std::array<std::vector<Cell>, 2 * kExponents> rows;
  std::uint32_t below_smallest = kInfinityBits - 1, largest = 0;
  std::vector<float> buffer(std::min(count, kLoadElements));
  for (std::int64_t done = 0; done < count; done += kLoadElements) {
    const std::span values(buffer.data(), std::min(count - done, kLoadElements));
    if (tensor.type == f64) range_.add(range_of_doubles(tensor, begin + done, std::ssize(values)));
    load_floats(tensor, begin + done, values, FromDouble::to_odd);
    for (float value : values) {
      const std::uint32_t bits = std::bit_cast<std::uint32_t>(value) & kMagnitudeMask;
      const std::uint64_t distance = bits & distance_mask;
      std::vector<Cell>& row = rows[(bits >> kSingleMantissaBits) * 2 + (distance != 0)];
      if (row.empty()) [[unlikely]] {
        row.resize(width);
      }
      Cell& cell = row[bits >> shift & (width - 1)];
      cell.count_and_sum += std::uint64_t{1} << kCountShift | distance;
      cell.squares += distance * distance;
      below_smallest = std::min(below_smallest, bits - 1);  // zero wraps round
      largest = std::max(largest, bits < kInfinityBits ? bits : 0);
    }
  }
  if (tensor.type != f64) range_ = {value_of(below_smallest + 1), value_of(largest)};

  for (std::uint32_t exponent = 0; exponent < kExponents; ++exponent) {
    const std::size_t row_start = bins_.size();
    for (std::uint32_t inside = 0; inside < 2; ++inside) {
      const std::size_t half_start = bins_.size();
      std::uint32_t key = exponent << kSingleMantissaBits | inside;
      for (const Cell& cell : rows[exponent * 2 + inside]) {
        const std::uint64_t members = cell.count_and_sum >> kCountShift;
        if (key == 0 || key >= kInfinityBits) {
          (key == 0 ? zero_ : nonfinite_) += static_cast<std::int64_t>(members);
        } else if (members != 0) {
          bins_.push_back({key, members, cell.count_and_sum - (members << kCountShift), cell.squares});
        }
        key += 1U << shift;
      }
      std::inplace_merge(bins_.begin() + row_start, bins_.begin() + half_start, bins_.end(),
                         [](const Bin& a, const Bin& b) { return a.key < b.key; });
    }
  }
}

void Histogram::add(const Histogram& other) {
  std::vector<Bin> merged;
  merged.reserve(bins_.size() + other.bins_.size());
  auto mine = bins_.cbegin();
  for (Bin bin : other.bins_) {
    while (mine != bins_.cend() && mine->key < bin.key) merged.push_back(*mine++);
    if (mine != bins_.cend() && mine->key == bin.key) {
      bin = {bin.key, bin.count + mine->count, bin.sum + mine->sum, bin.squares + mine->squares};
      ++mine;
    }
    merged.push_back(bin);
  }
  merged.insert(merged.end(), mine, bins_.cend());
  bins_ = std::move(merged);
  zero_ += other.zero_;
  nonfinite_ += other.nonfinite_;
  range_.add(other.range_);
}

Histogram::Outcome Histogram::cast(DType to, int scale_log2) const {
  const FloatFormat& format = float_format(to);
  const double scale = power_of_two(scale_log2), min_normal = format.min_normal();
  Outcome outcome;
  double signal = 0, noise = 0, overflow_noise = 0;
  for (const Bin& bin : bins_) {
    const double edge = value_of(bin.key & ~1U) * scale, place = value_of(bin.key | 1) * scale - edge;
    const auto squared_distance_to = [&](double point) {
      const double offset = edge - point;
      return static_cast<double>(bin.count) * offset * offset + 2 * offset * place * static_cast<double>(bin.sum) +
             place * place * static_cast<double>(bin.squares);
    };
    const auto count = static_cast<std::int64_t>(bin.count);
    const double result = rounded(format, value_of(bin.key) * scale);
    signal += squared_distance_to(0);
    if (result > format.max) {
      outcome.overflow += count;
      overflow_noise += format.has_infinity ? HUGE_VAL : squared_distance_to(format.max);
      continue;
    }
    noise += squared_distance_to(result);
    if (result < min_normal) (result == 0 ? outcome.underflow : outcome.subnormal) += count;
  }
  outcome.error = std::sqrt((noise + overflow_noise) / signal);
  outcome.overflow_error = std::sqrt(overflow_noise / signal);
  return outcome;
}

void Histogram::judge(DType to, TensorAudit& audit) const {
  using Verdict = TensorAudit::Verdict;
  const FloatFormat& format = float_format(to);
  const bool loses_nonfinite = nonfinite_ != 0 && !format.has_infinity;
  audit.zero = zero_;
  audit.nonfinite = nonfinite_;
  audit.verdict = loses_nonfinite ? Verdict::keep_wider : Verdict::harmless;
  if (bins_.empty()) return;

  audit.smallest = range_.smallest;
  audit.largest = range_.largest;
  for (const Bin& bin : bins_) {
    const int exponent = exponent_of(value_of(bin.key));
    audit.exponents.try_emplace(audit.exponents.end(), exponent)->second += static_cast<std::int64_t>(bin.count);
  }

  // Until something overflows, a greater scale is never worse. So start just below that, and go up until the overflow
  // alone costs more than the best so far.
  const Outcome plain = cast(to, 0);
  Outcome best = plain;
  const int safe = std::clamp(exponent_of(format.max) - exponent_of(audit.largest) - 1, -kMaxScaleLog2, kMaxScaleLog2);
  for (int scale_log2 = safe; scale_log2 <= greatest_scale_log2(format, range_); ++scale_log2) {
    const Outcome scaled = cast(to, scale_log2);
    if (scaled.error < best.error * (1 - kNegligibleGain)) {
      best = scaled;
      audit.scale_log2 = scale_log2;
    }
    if (scaled.overflow_error >= best.error) break;
  }
  audit.subnormal = plain.subnormal;
  audit.underflow = plain.underflow;
  audit.overflow = plain.overflow;
  audit.error = plain.error;
  audit.scaled_error = best.error;

  // The error is ruled by the large values, so the share that underflows speaks for the small ones.
  const auto is_close = [&](const Outcome& outcome) {
    return !loses_nonfinite && outcome.error <= power_of_two(-format.mantissa_bits - 1);
  };
  const auto is_sound = [&](const Outcome& outcome) {
    return is_close(outcome) &&
           static_cast<double>(outcome.underflow) <= kMaxUnderflowShare * static_cast<double>(audit.count - zero_);
  };
  const bool loses_only_dead_values = is_close(plain) && underflow_is_negligible(format, audit.exponents);
  if (plain.overflow == 0 && (is_sound(plain) || loses_only_dead_values)) return;
  audit.verdict = audit.scale_log2 != 0 && is_sound(best) ? Verdict::needs_scale : Verdict::keep_wider;
}

}  // namespace frit::audit
