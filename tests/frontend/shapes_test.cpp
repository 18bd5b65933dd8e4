#include <gtest/gtest.h>

#include "support/text.h"
#include "tests/frontend/harness.h"

// In the tables over kMatrix and kCube, the results are NumPy's.
namespace frit::test {
namespace {

constexpr std::string_view kMatrix = "x=i32[2,3]";
constexpr std::string_view kCube = "x=i32[2,3,2]";

TEST(Subscripts, TakeIntegersSlicesAndNewAxes) {
  expect_results({
      {"x[1]", kCube, "out=i32[3,2]{6,7,8,9,10,11}"},
      {"x[-1, -2]", kCube, "out=i32[2]{8,9}"},
      {"x[..., 0]", kCube, "out=i32[2,3]{0,2,4,6,8,10}"},
      {"x[None, 1, ..., None, 1]", kCube, "out=i32[1,3,1]{7,9,11}"},
      {"x[:, ::-1, 1]", kCube, "out=i32[2,3]{5,3,1,11,9,7}"},
      {"x[0, 1:99]", kCube, "out=i32[2,2]{2,3,4,5}"},
      {"x[:, 2:1]", kCube, "out=i32[2,0,2]{}"},
      {"x[1, -2::-1]", kCube, "out=i32[2,2]{8,9,6,7}"},
      {"x[:, ::2, -1:]", kCube, "out=i32[2,2,1]{1,5,7,11}"},
      {"x[1, 2, 0]", kCube, "out=i32[]{10}"},
      {"x[()]", kCube, "out=i32[2,3,2]{0,1,2,3,4,5,6,7,8,9,10,11}"},
  });
}

TEST(Subscripts, PlaceIndexTensorsAsNumPyDoes) {
  expect_results({
      {"x[[1, 0]]", kCube, "out=i32[2,3,2]{6,7,8,9,10,11,0,1,2,3,4,5}"},
      {"x[:, [2, -3]]", kCube, "out=i32[2,2,2]{4,5,0,1,10,11,6,7}"},
      {"x[[0, 1], [2, 0]]", kCube, "out=i32[2,2]{4,5,6,7}"},
      {"x[:, [[0], [2]], [1, 0]]", kCube, "out=i32[2,2,2]{1,0,5,4,7,6,11,10}"},
      {"x[[1], :, [0, 1]]", kCube, "out=i32[2,3]{6,8,10,7,9,11}"},
      {"x[0, :, [1, 0]]", kCube, "out=i32[2,3]{1,3,5,0,2,4}"},
      {"x[:, 1, [1, 0, 1]]", kCube, "out=i32[2,3]{3,2,3,9,8,9}"},
      {"x[:, [0, 1, 2], ..., [1]]", kCube, "out=i32[3,2]{1,7,3,9,5,11}"},
      {"x[None, [1, 0], None, [2, 1]]", kCube, "out=i32[2,1,1,2]{10,11,2,3}"},
      {"x[None, :, x[0, 0]]", kCube, "out=i32[1,2,2,2]{0,1,2,3,6,7,8,9}"},
      {"x[x[0, 0, 1]]", kCube, "out=i32[3,2]{6,7,8,9,10,11}"},
  });
}

TEST(Stores, WriteWhatTheSubscriptNames) {
  expect_results({
      {"x[1] = -1", kMatrix, "x=i32[2,3]{0,1,2,-1,-1,-1}"},
      {"x[:, ::-2] = x[:, :2]", kMatrix, "x=i32[2,3]{1,1,0,4,4,3}"},
      {"x[:, [2, 0]] = [[7], [8]]", kMatrix, "x=i32[2,3]{7,1,7,8,4,8}"},
      {"x[[0, 1], [2, 0]] += 10", kMatrix, "x=i32[2,3]{0,1,12,13,4,5}"},
      {"x[None, 0] = x[1]", kMatrix, "x=i32[2,3]{3,4,5,3,4,5}"},
      {"x[0] = x[None, None, 1]", kMatrix, "x=i32[2,3]{3,4,5,3,4,5}"},
      {"x[:, 3:] = 9", kMatrix, "x=i32[2,3]{0,1,2,3,4,5}"},
      {"x[...] = x[::-1]", kMatrix, "x=i32[2,3]{3,4,5,0,1,2}"},
  });
}

TEST(Shapes, AreRearranged) {
  expect_results({
      {"x.T", kMatrix, "out=i32[3,2]{0,3,1,4,2,5}"},
      {"x.reshape(3, -1)", kMatrix, "out=i32[3,2]{0,1,2,3,4,5}"},
      {"reshape(x, (-1,))", kMatrix, "out=i32[6]{0,1,2,3,4,5}"},
      {"x.view(*x.shape[:1], 1, 3)", kMatrix, "out=i32[2,1,3]{0,1,2,3,4,5}"},
      {"transpose(x)", kMatrix, "out=i32[3,2]{0,3,1,4,2,5}"},
      {"x.transpose(1, 0)", kMatrix, "out=i32[3,2]{0,3,1,4,2,5}"},
      {"x[None].transpose(0, 2)", kMatrix, "out=i32[3,2,1]{0,3,1,4,2,5}"},
      {"transpose(x[None], (1, 2, 0))", kMatrix, "out=i32[2,3,1]{0,1,2,3,4,5}"},
      {"x[None].permute(2, 0, 1)", kMatrix, "out=i32[3,1,2]{0,3,1,4,2,5}"},
      {"swapaxes(x, 0, -1)", kMatrix, "out=i32[3,2]{0,3,1,4,2,5}"},
      {"squeeze(x[None, :, None])", kMatrix, "out=i32[2,3]{0,1,2,3,4,5}"},
      {"x.unsqueeze(-1).squeeze(dim=2)", kMatrix, "out=i32[2,3]{0,1,2,3,4,5}"},
      {"x[None].flatten(1).contiguous()", kMatrix, "out=i32[1,6]{0,1,2,3,4,5}"},
      {"broadcast_to(x[0], (2, 1, 3))", kMatrix, "out=i32[2,1,3]{0,1,2,0,1,2}"},
      {"concatenate([x, x[:1]])", kMatrix, "out=i32[3,3]{0,1,2,3,4,5,0,1,2}"},
      {"torch.cat((x, x[:, :1]), dim=-1)", kMatrix, "out=i32[2,4]{0,1,2,0,3,4,5,3}"},
      {"stack([x[0], x[1]], -1)", kMatrix, "out=i32[3,2]{0,3,1,4,2,5}"},
      {"split(x, 3, 1)", kMatrix, "out0=i32[2,1]{0,3} out1=i32[2,1]{1,4} out2=i32[2,1]{2,5}"},
      {"split(x[0], [1, 5])", kMatrix, "out0=i32[1]{0} out1=i32[2]{1,2} out2=i32[0]{}"},
      {"x.chunk(2, dim=1)", kMatrix, "out0=i32[2,2]{0,1,3,4} out1=i32[2,1]{2,5}", true},
      {"x.size(-1), x.size()[0], x.size, x.ndim, len(x)", kMatrix,
       "out0=i64[]{3} out1=i64[]{2} out2=i64[]{6} out3=i64[]{2} out4=i64[]{2}"},
  });
}

TEST(Shapes, AreMade) {
  expect_results({
      {"arange(3), arange(2, 9, 3), arange(5, 0, -2), arange(3, 1)", "",
       "out0=i32[3]{0,1,2} out1=i32[3]{2,5,8} out2=i32[3]{5,3,1} out3=i32[0]{}"},
      {"arange(0, 1, 0.25), arange(2, dtype=f16)", "", "out0=f32[4]{0,0.25,0.5,0.75} out1=f16[2]{0,1}"},
      {"arange(2**40, 2**40 + 2, dtype=i64)", "", "out=i64[2]{1099511627776,1099511627777}"},
      {"full((1, n), s, bf16)", "n=2 s=257.0", "out=bf16[1,2]{256,256}"},
      {"zeros_like(x), ones_like(x, bool)", "x=e4m3[2]", "out0=e4m3[2]{0,0} out1=bool[2]{1,1}"},
      {"f16([[1, s], [nan, -0.0]])", "s=2.5", "out=f16[2,2]{1,2.5,nan,-0}"},
      {"a + b", "a=i8[2,1] b=i8[3]", "out=i8[2,3]{0,1,2,1,2,3}"},
      {"a + b", "a=i8[0,1] b=i8[3]", "out=i8[0,3]{}"},
      {"h = x.shape[-1] // 2; x[..., :h] * x[..., h:]", "x=i8[1,4]", "out=i8[1,2]{0,3}"},
  });
}

TEST(IndexTensors, OutOfRangeLoadZeroAndStoreNothing) {
  expect_results({
      {"x[i]", "x=f16[2]{5,6} i=i64[5]{-1,2,-3,0,1099511627776}", "out=f16[5]{6,0,0,5,0}"},
      {"x[where(i < 0, len(x), i)] = v", "x=i8[3] i=i32[2]{-1,1} v=f32[2]{8,9}", "x=i8[3]{0,9,2}"},
      {"take_along_axis(x, i, -1)", "x=i8[2,3] i=i32[1,2]{-1,3}", "out=i8[2,2]{2,0,5,0}"},
      {"take_along_axis(x, i, 1)", "x=i8[1,3] i=u8[2,1]{2,1}", "out=i8[2,1]{2,1}"},
      {"take_along_axis(x, i, None)", "x=i8[2,3] i=u8[1]{4}", "out=i8[1]{4}"},
  });
}

// The positions that Python's slice takes, found one at a time.
std::vector<double> walk_slice(std::optional<int> start, std::optional<int> stop, int step, int size) {
  const auto from_front = [&](int bound) { return bound < 0 ? bound + size : bound; };
  int at = start ? from_front(*start) : step > 0 ? 0 : size - 1;
  at = step > 0 ? std::max(at, 0) : std::min(at, size - 1);
  std::vector<double> taken;
  for (; at >= 0 && at < size && (!stop || (from_front(*stop) - at) * step > 0); at += step) taken.push_back(at);
  return taken;
}

// A plan made for one size, or for none, must be right for each size that it accepts.
TEST(Subscripts, SliceAsPythonDoesAtEverySize) {
  const std::optional<int> bounds[] = {std::nullopt, -5, -2, -1, 0, 1, 3, 5};
  const auto spell = [](std::optional<int> bound) { return bound ? std::to_string(*bound) : ""; };
  const auto input = [](int size) { return parse_arrays(fmt::format("x=i8[{}]", size)); };
  for (const std::optional<int>& start : bounds) {
    for (const std::optional<int>& stop : bounds) {
      for (int step : {1, 2, -1, -3}) {
        const std::string text = fmt::format("x[{}:{}:{}]", spell(start), spell(stop), step);
        for (Sizes sizes : {Sizes::examples, Sizes::unknown}) {
          const Elaborated program = elaborate_for(text, input(3), sizes);
          for (int size = 0; size < 7; ++size) {
            if (sizes == Sizes::examples && size != 3 && !program.accepts(input(size))) continue;
            ASSERT_EQ(program.run(input(size))[0].values, walk_slice(start, stop, step, size))
                << text << " of " << size;
          }
        }
      }
    }
  }
}

TEST(Subscripts, NeedNoClampAtFractionsOfASize) {
  const auto input = [](int size) { return parse_arrays(fmt::format("x=i8[{}]", size)); };
  const Elaborated program =
      elaborate_for("n = len(x); x[:n // 2], x[n // 4:n // 2], x[n // 3 * 2:], x[1::2]", input(8), Sizes::unknown);
  for (const PlanParameter& parameter : program.graph.parameters) {
    EXPECT_EQ(to_string(parameter.shape[0]).find("imum"), std::string::npos) << to_string(parameter.shape[0]);
  }
  const Elaborated clamped = elaborate_for("n = len(x); x[n // 2:n // 3 + 1]", input(8), Sizes::unknown);
  for (int n = 0; n < 14; ++n) {
    const std::vector<Array> parts = program.run(input(n));
    EXPECT_EQ(parts[0].values, walk_slice(0, n / 2, 1, n));
    EXPECT_EQ(parts[1].values, walk_slice(n / 4, n / 2, 1, n));
    EXPECT_EQ(parts[2].values, walk_slice(n / 3 * 2, n, 1, n));
    EXPECT_EQ(clamped.run(input(n))[0].values, walk_slice(n / 2, n / 3 + 1, 1, n));
  }
}

}  // namespace
}  // namespace frit::test
