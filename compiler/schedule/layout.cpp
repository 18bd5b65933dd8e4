#include "compiler/schedule/layout.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "support/text.h"

namespace frit {
namespace {

using enum HardwareAxis;

// Shared memory's banks repeat after a line, and are read in chunks.
constexpr int kLineBytes = 128;
constexpr int kChunkBytes = 16;

std::uint32_t bits_of(const Digit& digit) {
  if (digit.axis != lane && digit.axis != warp) return 0;
  return bit_field(digit.stride * (digit.axis == warp ? kWarpSize : 1), digit.extent);
}

// A digit, with what one step of it adds to its axis's position.
struct PlacedDigit {
  Digit digit;
  int axis;
  std::int64_t weight;
  bool is_slowest;
};

// The digits on one hardware axis. Registers come in their order, and with their true strides.
std::vector<PlacedDigit> digits_on(const Layout& layout, HardwareAxis wanted) {
  std::vector<PlacedDigit> found;
  for (int axis = static_cast<int>(layout.size()) - 1; axis >= 0; --axis) {
    std::int64_t weight = 1;
    for (const Digit& digit : layout[axis].digits) {
      if (digit.axis == wanted) found.push_back({digit, axis, weight, &digit == &layout[axis].digits.back()});
      weight *= digit.extent;
    }
  }
  if (wanted != reg) return found;
  std::ranges::stable_sort(found, {}, [](const PlacedDigit& placed) { return placed.digit.stride; });
  int stride = 1;
  for (PlacedDigit& placed : found) {
    placed.digit.stride = stride;
    stride *= placed.digit.extent;
  }
  return found;
}

Expr weighted_digits(std::span<const PlacedDigit> digits, std::span<const Expr> positions, int Digit::*weight) {
  Expr total = 0;
  for (const PlacedDigit& placed : digits) {
    if (placed.digit.*weight == 0) continue;
    const Expr rest = floor_div(positions[placed.axis], placed.weight);
    total = total + (placed.is_slowest ? rest : mod(rest, placed.digit.extent)) * (placed.digit.*weight);
  }
  return total;
}

// Whether the position is its offset plus bits of the thread's number that never carry into one another or into it.
bool is_union_of_bits(const Expr& position) {
  auto taken = static_cast<std::uint64_t>(position.offset());
  for (const auto& [weight, term] : position.terms()) {
    const auto bit = static_cast<std::uint64_t>(weight);
    if (term.range().low != 0 || term.range().high != 1 || !std::has_single_bit(bit) || (taken & bit) != 0)
      return false;
    taken |= bit;
  }
  return true;
}

// a ^ b, where b is a multiple of a chunk. A factor that both have stays outside, where it shows the alignment.
Expr exclusive_or(const Expr& a, const Expr& b) {
  if (b == 0) return a;
  int unit = kChunkBytes;
  while (!exact_div(a, unit)) unit /= 2;
  return unit * apply(Fn::bit_xor, {*exact_div(a, unit), *exact_div(b, unit)});
}

Expr swizzled_position(std::span<const PlacedDigit> digits, std::span<const Expr> positions) {
  const auto address = [&](std::span<const Expr> at) {
    return exclusive_or(weighted_digits(digits, at, &Digit::stride), weighted_digits(digits, at, &Digit::swizzle));
  };
  if (!std::ranges::all_of(positions, is_union_of_bits)) return address(positions);
  // XOR is linear, so the address of a thread's first element can be worked out once and then moved by constants.
  std::vector<Expr> own, moves;
  for (const Expr& position : positions) {
    own.push_back(position - position.offset());
    moves.emplace_back(position.offset());
  }
  const std::int64_t move = address(moves).offset();
  const std::int64_t among_chunks = move % kLineBytes - move % kChunkBytes;
  return exclusive_or(address(own), among_chunks) + (move - among_chunks);
}

}  // namespace

LayoutAxis& LayoutAxis::add(Digit digit) {
  if (digit.extent > 1) digits.push_back(digit);
  return *this;
}

LayoutAxis& LayoutAxis::add_threads(std::uint32_t bits) {
  for (auto [axis, own] : {std::pair(lane, bits & kLaneBits), std::pair(warp, bits / kWarpSize)}) {
    while (own != 0) {
      const int first = std::countr_zero(own);
      const int extent = 1 << std::countr_one(own >> first);
      add({axis, extent, 1 << first});
      own ^= bit_field(1 << first, extent);
    }
  }
  return *this;
}

std::int64_t LayoutAxis::span() const {
  std::int64_t total = 1;
  for (const Digit& digit : digits) total *= digit.extent;
  return total;
}

int LayoutAxis::count(HardwareAxis axis) const {
  int total = 1;
  for (const Digit& digit : digits) total *= digit.axis == axis ? digit.extent : 1;
  return total;
}

int LayoutAxis::vector() const {
  return !digits.empty() && digits[0].axis == reg && digits[0].stride == 1 ? digits[0].extent : 1;
}

std::uint32_t LayoutAxis::thread_bits() const {
  std::uint32_t bits = 0;
  for (const Digit& digit : digits) bits |= bits_of(digit);
  return bits;
}

int elements_per_thread(const Layout& layout) {
  int total = 1;
  for (const LayoutAxis& axis : layout) total *= axis.count(reg);
  return total;
}

int vector_of(const Layout& layout) {
  int total = 1;
  for (const LayoutAxis& axis : layout) total *= axis.vector();
  return total;
}

std::uint32_t thread_bits_of(const Layout& layout) {
  std::uint32_t bits = 0;
  for (const LayoutAxis& axis : layout) bits |= axis.thread_bits();
  return bits;
}

bool has_loop(const Layout& layout) { return std::ranges::any_of(layout, &LayoutAxis::is_loop); }

bool spans_cluster(const Layout& layout) {
  return std::ranges::any_of(layout, [](const LayoutAxis& axis) { return axis.count(cluster) > 1; });
}

Expr thread_position(const LayoutAxis& axis, const Expr& turn) {
  std::vector<Expr::Term> terms;
  std::int64_t weight = 1;
  for (const Digit& digit : axis.digits) {
    if (digit.axis != reg)
      terms.push_back({weight, digit.axis == loop || digit.axis == cluster ? turn : thread_field(bits_of(digit))});
    weight *= digit.extent;
  }
  return sum(terms);
}

std::vector<std::vector<std::int64_t>> register_positions(const Layout& layout) {
  std::vector<std::vector<std::int64_t>> positions(elements_per_thread(layout),
                                                   std::vector<std::int64_t>(layout.size()));
  for (const PlacedDigit& placed : digits_on(layout, reg)) {
    for (int number = 0; number < std::ssize(positions); ++number)
      positions[number][placed.axis] += number / placed.digit.stride % placed.digit.extent * placed.weight;
  }
  return positions;
}

std::vector<int> register_permutation(const Layout& from, const Layout& to) {
  std::map<std::vector<std::int64_t>, int> numbers;
  for (std::vector<std::int64_t>& position : register_positions(from))
    numbers.emplace(std::move(position), numbers.size());
  std::vector<int> permutation;
  for (const std::vector<std::int64_t>& position : register_positions(to)) permutation.push_back(numbers.at(position));
  return permutation;
}

Expr hardware_position(const Layout& layout, HardwareAxis axis, std::span<const Expr> positions) {
  const std::vector<PlacedDigit> digits = digits_on(layout, axis);
  if (std::ranges::any_of(digits, [](const PlacedDigit& placed) { return placed.digit.swizzle != 0; }))
    return swizzled_position(digits, positions);
  return weighted_digits(digits, positions, &Digit::stride);
}

std::optional<std::vector<Digit>> take_digits(LayoutAxis& axis, std::int64_t span) {
  std::vector<Digit> taken;
  std::vector<Digit> left;
  for (const Digit& digit : axis.digits) {
    const int part = static_cast<int>(std::min<std::int64_t>(span, digit.extent));
    if (span % part != 0 || digit.extent % part != 0) return std::nullopt;
    span /= part;
    if (part > 1) taken.push_back({digit.axis, part, digit.stride});
    if (part < digit.extent)
      left.push_back({digit.axis, digit.extent / part, digit.stride * (digit.axis == reg ? 1 : part)});
  }
  if (span != 1) return std::nullopt;
  axis.digits = std::move(left);
  return taken;
}

Layout shared_array(std::span<const std::int64_t> extents, int element_bytes, int padding) {
  Layout layout(extents.size());
  std::int64_t stride = element_bytes;
  for (std::size_t axis = extents.size(); axis-- > 0;) {
    if (extents[axis] == 1) continue;
    layout[axis].add({byte, static_cast<int>(extents[axis]), static_cast<int>(stride)});
    stride *= extents[axis] + std::exchange(padding, 0);
  }
  return layout;
}

Layout swizzled_matrix(int rows, int columns, int element_bytes) {
  const int row_bytes = columns * element_bytes;
  const int rows_in_line = std::max(1, kLineBytes / row_bytes);
  const int patterns = std::min(row_bytes, kLineBytes) / kChunkBytes;
  Layout layout(2);
  layout[0]
      .add({byte, rows_in_line, row_bytes})
      .add({byte, patterns, row_bytes * rows_in_line, kChunkBytes})
      .add({byte, rows / rows_in_line / patterns, row_bytes * rows_in_line * patterns});
  layout[1].add({byte, columns, element_bytes});
  return layout;
}

std::optional<Layout> transposing_matrix(int rows, int columns, int row_step, int column_step) {
  constexpr int kChunks = kLineBytes / kChunkBytes;
  if (column_step < kWordsInVector || columns < kChunks * column_step || rows < kChunks * row_step) return std::nullopt;
  const int row_bytes = columns / kWordsInVector * kChunkBytes;
  const int own_chunks = column_step / kWordsInVector;
  Layout layout(2);
  layout[0]
      .add({byte, row_step, row_bytes})
      .add({byte, kChunks, row_bytes * row_step, kChunkBytes})
      .add({byte, rows / row_step / kChunks, row_bytes * row_step * kChunks});
  layout[1]
      .add({byte, kWordsInVector, kChunkBytes / kWordsInVector})
      .add({byte, own_chunks, row_bytes / own_chunks})
      .add({byte, columns / column_step, kChunkBytes});
  return layout;
}

std::int64_t bytes_of(const Layout& shared) {
  std::int64_t bytes = kChunkBytes;
  for (const PlacedDigit& placed : digits_on(shared, byte))
    bytes = std::max(bytes, std::int64_t{placed.digit.stride} * placed.digit.extent);
  return (bytes + kChunkBytes - 1) / kChunkBytes * kChunkBytes;
}

Expr thread_field(std::uint32_t bits) {
  std::vector<Expr::Term> terms;
  for (int bit = 0; bit < kMaxThreadBits; ++bit) {
    if ((bits >> bit & 1) != 0)
      terms.push_back({std::int64_t{1} << terms.size(), Expr::variable(bit, {0, 1}, 1U << bit)});
  }
  return sum(terms);
}

Expr is_first_thread(std::uint32_t bits) { return less(thread_field(bits), 1); }

std::uint32_t lowest_bits(std::uint32_t bits, int count) {
  std::uint32_t rest = bits;
  for (; count > 0; --count) rest &= rest - 1;
  return bits ^ rest;
}

std::string to_string(std::span<const Digit> digits) {
  constexpr std::string_view kNames[] = {"reg", "lane", "warp", "cluster", "loop", "block", "byte"};
  return join(digits, ", ", [&](const Digit& digit) {
    std::string text = fmt::format("{} {}", kNames[static_cast<int>(digit.axis)], digit.extent);
    if (digit.stride > 1 && digit.axis != reg) text += fmt::format(" by {}", digit.stride);
    return digit.swizzle == 0 ? text : text + " swizzled";
  });
}

}  // namespace frit
