// Blends two tensors under a mask. It runs on the simulator, whose tensors are in host memory, so it needs no GPU.

#include <frit/frit.h>

#include <cstdio>
#include <vector>

int main() try {
  const std::vector<float> a = {1, 2, 3, 4, 5, 6};
  const std::vector<float> b = {10, 20, 30, 40, 50, 60};
  const bool mask[] = {true, false, true};
  std::vector<float> c(6);

  const frit::Program blend("C = A*m + B*(1-m)", {.device = "sim"});
  blend({{"A", frit::TensorView(a.data(), frit::f32, {2, 3})},
         {"B", frit::TensorView(b.data(), frit::f32, {2, 3})},
         {"m", frit::TensorView(mask, frit::boolean, {3})},  // broadcast over the rows
         {"C", frit::TensorView(c.data(), frit::f32, {2, 3})}});

  for (const float value : c) std::printf("%g ", value);
  std::printf("\n");
  return c == std::vector<float>{1, 20, 3, 4, 50, 6} ? 0 : 1;
} catch (const frit::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
