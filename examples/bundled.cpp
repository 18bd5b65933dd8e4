// Runs a kernel that was compiled ahead of time from kernels.toml, so that this machine needs no NVRTC.
//
//   example_bundled kernels.bundle

#include <frit/frit.h>

#include <cstdio>
#include <vector>

int main(int argc, char** argv) try {
  const frit::Bundle bundle = frit::Bundle::from_file(argc > 1 ? argv[1] : "kernels.bundle");
  const frit::Program squash("y = clip(x * scale, -1, 1)", {.device = "sim", .bundles = {bundle}});
  const frit::Kernel kernel = squash.compile({{"x", "f32[?,4]"}, {"scale", "float"}});

  const std::vector<float> x = {-8, -2, 1, 16};
  std::vector<float> y(4);
  kernel.launch({frit::TensorView(x.data(), frit::f32, {1, 4}), 0.25, frit::TensorView(y.data(), frit::f32, {1, 4})});

  const int compiles = static_cast<int>(frit::counters().compiles);
  std::printf("%g %g %g %g, with %d compiles\n", y[0], y[1], y[2], y[3], compiles);
  return y == std::vector<float>{-1, -0.5, 0.25, 1} && compiles == 0 ? 0 : 1;
} catch (const frit::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
