#include "compiler/rules.h"

#include <algorithm>
#include <bit>

namespace frit::rules {

// With the capacities below, this keeps the variants for all row lengths under 40.
bool is_common_length(std::int64_t length, bool selects) {
  if (selects && (length == 160 || length == 384)) return true;  // numbers of experts
  const bool power_of_two = std::has_single_bit(static_cast<std::uint64_t>(length));
  return (power_of_two && length >= 8 && length <= 8192) || length == 768 || length == 3072 || length == 5120 ||
         length == 7168;
}

std::int64_t choose_capacity(const Expr& length, bool vectors, ShapeEnv& shape_env) {
  for (std::int64_t capacity = 64; capacity <= (vectors ? kMaxRowInRegisters : kMaxRowInRegisters / 2); capacity *= 2) {
    if ((vectors || capacity != 128) && shape_env.prefer(less_equal(length, capacity))) return capacity;
  }
  return 0;
}

int threads_per_row(std::int64_t capacity, int vector, bool selects) {
  if (capacity == 0 || capacity > kMaxRowInRegisters) return kMaxRowThreads;
  const int length = static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(capacity)));
  // A whole warp can find a maximum in one instruction, and sorting costs more than linear in what a thread holds.
  if (selects && length >= 64) return std::clamp(length / 16, 32, kMaxRowThreads);
  // 7168 elements are 7 vectors for each of 128 threads, and 3.5 for each of 256.
  const bool fills_half =
      length >= 4096 && capacity % (length / 32 * vector) != 0 && capacity % (length / 64 * vector) == 0;
  const int threads = fills_half ? length / 64 : length <= 256 ? std::max(8, length / 8) : std::max(32, length / 32);
  return std::clamp(length / vector, 1, threads);
}

int vectors_per_thread(std::int64_t bytes_loaded_per_vector) {
  return static_cast<int>(std::clamp<std::int64_t>(32 / std::max<std::int64_t>(bytes_loaded_per_vector, 1), 1, 4));
}

}  // namespace frit::rules
