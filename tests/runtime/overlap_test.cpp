#include "runtime/overlap.h"

#include <algorithm>
#include <set>

#include "tests/harness/random.h"
#include "tests/io/scratch.h"

namespace frit {
namespace {

using Sizes = std::vector<std::int64_t>;

// Nothing here touches the memory.
struct View {
  std::int64_t address;
  DType type;
  Sizes shape;
  Sizes strides;

  Binding binding() const { return {type, true, true, {}, reinterpret_cast<void*>(address), shape, strides}; }

  // Once for each element that has the byte.
  Sizes bytes() const {
    const std::int64_t width = dtype_bits(type) / 8;
    Sizes found;
    for (std::int64_t i = 0; i < width; ++i) found.push_back(address + i);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      Sizes more;
      for (std::int64_t i = 0; i < shape[axis]; ++i) {
        for (const std::int64_t byte : found) more.push_back(byte + i * strides[axis] * width);
      }
      found = more;
    }
    return found;
  }
};

View random_view(::frit::testing::Random& random) {
  View view{10000 + random.between(0, 60), random.among({u8, f16, f32, f64})};
  for (int rank = random.below(4); rank > 0; --rank) {
    view.shape.push_back(random.percent(3) ? 0 : random.between(1, 5));
    view.strides.push_back(random.between(-14, 14));
  }
  return view;
}

TEST(Overlap, AgreesWithListingEveryByte) {
  ::frit::testing::Random random(7);
  int interleaved = 0;
  for (int round = 0; round < 20000; ++round) {
    const View a = random_view(random);
    const View b = random_view(random);
    const Sizes listed = a.bytes();
    const std::set<std::int64_t> of_a(listed.begin(), listed.end());
    const Sizes of_b = b.bytes();
    const bool shares = std::any_of(of_b.begin(), of_b.end(), [&](std::int64_t byte) { return of_a.contains(byte); });
    ASSERT_EQ(overlap(a.binding(), b.binding()), shares ? Overlap::yes : Overlap::no) << round;
    ASSERT_EQ(self_overlap(a.binding()), of_a.size() < listed.size() ? Overlap::yes : Overlap::no) << round;
    if (of_a.empty() || of_b.empty()) continue;
    ASSERT_EQ(byte_span(a.binding()).begin, *of_a.begin());
    ASSERT_EQ(byte_span(a.binding()).end, *of_a.rbegin() + 1);
    interleaved += !shares && of_b[0] > *of_a.begin() && of_b[0] < *of_a.rbegin() ? 1 : 0;
  }
  EXPECT_GT(interleaved, 500);
}

TEST(Overlap, IsDecidedForSlicesOfHugeTensors) {
  constexpr std::int64_t kBase = 1 << 20;
  constexpr std::int64_t kRows = std::int64_t{1} << 33;
  const auto check = [](const View& a, const View& b) { return overlap(a.binding(), b.binding()); };
  const View left{kBase, bf16, {kRows, 2048}, {4096, 1}};
  EXPECT_EQ(check(left, {kBase + 4096, bf16, {kRows, 2048}, {4096, 1}}), Overlap::no);
  EXPECT_EQ(check(left, {kBase + 4094, bf16, {kRows, 2048}, {4096, 1}}), Overlap::yes);
  EXPECT_EQ(check({kBase, f32, {kRows, 64}, {130, 2}}, {kBase + 4, f32, {kRows, 64}, {130, 2}}), Overlap::no);
  // The heads of q and of k in one packed projection.
  EXPECT_EQ(check({kBase, f16, {kRows, 32, 128}, {6144, 128, 1}}, {kBase + 8192, f16, {kRows, 8, 128}, {6144, 128, 1}}),
            Overlap::no);
}

TEST(Overlap, AWrittenTensorMayBeExactlyAnInputAndNothingElse) {
  using enum PlanParameter::Role;
  const auto check = [](PlanParameter::Role role, const View& x, const View& y) {
    const PlanParameter parameters[] = {{"x", role}, {"y", output}};
    const Binding bindings[] = {x.binding(), y.binding()};
    check_memory(parameters, bindings);
  };
  const View x{4096, f16, {4, 1, 4}, {4, 0, 1}};
  EXPECT_NO_THROW(check(input, x, {4096, bf16, {4, 1, 4}, {4, 99, 1}}));
  EXPECT_TRUE(refuses([&] { check(updated, x, x); }, {"'y' is written, but overlaps 'x'"}));
  for (const View& y : {View{4098, f16, x.shape, x.strides}, View{4096, u8, x.shape, x.strides},
                        View{4096, f16, x.shape, {1, 0, 4}}, View{4096, f16, {16}, {1}}}) {
    EXPECT_TRUE(refuses([&] { check(input, x, y); }, {"'y' is written, but overlaps 'x'"}));
  }
  EXPECT_TRUE(refuses([&] { check(input, x, {8192, f16, {4}, {0}}); }, {"'y'", "overlaps itself"}));
}

}  // namespace
}  // namespace frit
