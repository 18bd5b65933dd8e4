// Runs a blend and a mixture-of-experts router on at::Half tensors. With the argument "cuda" they are on the GPU.

#include <ATen/ATen.h>
#include <frit/torch.h>

#include <cstdio>

static bool blend(const frit::Options& options, const at::TensorOptions& half) {
  const at::Tensor a = at::randn({5, 64}, half);
  const at::Tensor b = at::randn({64, 5}, half).t();  // any strides will do
  const at::Tensor m = at::rand({5, 64}, half) < 0.5;
  const at::Tensor c = at::empty_like(a);
  frit::call(frit::Program("C = A*m + B*(1-m)", options), {{"A", a}, {"B", b}, {"m", m}, {"C", c}});
  return at::equal(c, at::where(m, a, b));
}

// Expert 1 scores highest, but its pair is not among the best two of the four.
static bool route(const frit::Options& options, const at::TensorOptions& half) {
  const at::Tensor x = at::tensor({0.0, 3.0, 1.0, 1.5, 2.0, 2.5, -1.0, -2.0}).to(half).view({1, 8});
  const at::Tensor weights = at::empty({1, 2}, half);
  const at::Tensor experts = at::empty({1, 2}, half.dtype(at::kLong));
  const frit::Program router("weights, experts = fused_add_topk_div(x, bias, 4, 2, 2, k)", options);
  frit::call(router, {{"x", x}, {"bias", at::zeros({8}, half)}, {"k", 2}, {"weights", weights}, {"experts", experts}});
  const at::Tensor scores = x.gather(1, experts).to(at::kFloat).sigmoid();
  return at::equal(experts[0].cpu(), at::tensor({5L, 4L})) &&
         at::allclose(weights.to(at::kFloat), scores / scores.sum(), 1e-3);
}

int main(int count, char** words) try {
  const bool on_gpu = count > 1 && std::string_view(words[1]) == "cuda";
  const frit::Options options{.device = on_gpu ? "cuda" : "sim"};
  const at::TensorOptions half = at::device(on_gpu ? at::kCUDA : at::kCPU).dtype(at::kHalf);
  const bool blended = blend(options, half);
  const bool routed = route(options, half);
  std::printf("blend: %s\nrouter: %s\n", blended ? "as PyTorch" : "WRONG", routed ? "as PyTorch" : "WRONG");
  return blended && routed ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
