// Runs a blend and a mixture-of-experts router on the simulator, from typed pointers.

#include <frit/frit.h>

#include <array>
#include <cstdio>

using frit::TensorView;

static bool blend() {
  const float a[] = {1, 2, 3};
  const float b[] = {10, 20, 30};
  const bool m[] = {true, false, true};
  std::array<float, 3> c{};
  const frit::Program program("C = A*m + B*(1-m)", {.device = "sim"});
  program({{"A", TensorView(a, {3})},
           {"B", TensorView(b, {3})},
           {"m", TensorView(m, {3})},
           {"C", TensorView(c.data(), {3})}});
  std::printf("blend: %g %g %g\n", c[0], c[1], c[2]);
  return c == std::array<float, 3>{1, 20, 3};
}

// Expert 1 scores highest, but its pair is not among the best two of the four.
static bool route() {
  const float logits[] = {0, 3, 1, 1.5, 2, 2.5, -1, -2};
  const float bias[8] = {};
  float weights[2];
  int experts[2];
  const frit::Program program("weights, experts = fused_add_topk_div(x, bias, 4, 2, 2, k)", {.device = "sim"});
  program({{"x", TensorView(logits, {1, 8})},
           {"bias", TensorView(bias, {8})},
           {"k", 2},
           {"weights", TensorView(weights, {1, 2})},
           {"experts", TensorView(experts, {1, 2})}});
  std::printf("router: experts %d and %d, weights %g and %g\n", experts[0], experts[1], weights[0], weights[1]);
  return experts[0] == 5 && experts[1] == 4 && weights[0] > 0.5119 && weights[0] < 0.5121;
}

int main() try { return blend() && route() ? 0 : 1; } catch (const frit::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
