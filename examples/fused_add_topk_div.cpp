// The mixture-of-experts router as an operator: compile once, ask for the workspace, then launch. It runs on the
// simulator, whose tensors are in host memory.

#include <frit/frit.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <vector>

int main() try {
  constexpr int kExperts = 8;
  constexpr int kChosen = 2;
  const frit::Program program("y, indices = fused_add_topk_div(x, add_num, group_num=4, group_topk=2, n=2, k=2)");
  const frit::Kernel router = program.compile({{"x", "f32[?,8]"}, {"add_num", "f32[8]"}}, "sim");

  // Expert 0 has the best score, but the other expert of its group has so poor a one that the group is dropped.
  const std::vector<float> logits = {3, -9, 1, 1, 0, 0, 2, 1};
  const std::vector<float> bias(kExperts, 0);
  std::vector<float> weights(kChosen);
  std::vector<std::int32_t> experts(kChosen);
  const std::vector<frit::Argument> arguments = {frit::TensorView(logits.data(), frit::f32, {1, kExperts}),
                                                 frit::TensorView(bias.data(), frit::f32, {kExperts}),
                                                 frit::TensorView(weights.data(), frit::f32, {1, kChosen}),
                                                 frit::TensorView(experts.data(), frit::i32, {1, kChosen})};

  std::vector<std::byte> workspace(router.workspace_bytes(arguments));
  router.launch(arguments, {.workspace = workspace.data(), .workspace_bytes = workspace.size()});

  for (int i = 0; i < kChosen; ++i) std::printf("expert %d, weight %g\n", experts[i], weights[i]);
  return experts == std::vector<std::int32_t>{6, 2} && std::fabs(weights[0] + weights[1] - 1) < 1e-6 ? 0 : 1;
} catch (const frit::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
