// deployed_worker JOB [BUNDLE]: does a job on the simulator through libfrit.so, and checks the result. It prints how
// many times it compiled, or else the error.

#include <frit/frit.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <numeric>

#include "tests/harness/random.h"

namespace {

using frit::TensorView;

void require(bool holds) {
  if (!holds) throw std::runtime_error("WRONG RESULT");
}

void scale(const frit::Options& options, std::int64_t rows, std::int64_t columns, int factor, bool wide = false) {
  std::vector<float> x(rows * columns);
  std::iota(x.begin(), x.end(), 0.0f);
  std::vector<float> narrow_y(x.size());
  std::vector<double> wide_y(x.size());
  const TensorView y = wide ? TensorView(wide_y.data(), frit::f64, {rows, columns})
                            : TensorView(narrow_y.data(), frit::f32, {rows, columns});
  frit::Program("# \"\"\" \\ caf\xe9\r\ny = x * s + 1",
                options)({{"x", TensorView(x.data(), frit::f32, {rows, columns})}, {"s", factor}, {"y", y}});
  for (std::size_t i = 0; i < x.size(); ++i) require((wide ? wide_y[i] : narrow_y[i]) == x[i] * factor + 1);
}

constexpr int kExperts = 256;
constexpr int kChosen = 8;

// The places of the `count` greatest. `margin` becomes the least gap that their order depends on, if that is less.
std::vector<int> greatest(const std::vector<double>& scores, int count, double& margin) {
  std::vector<int> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.begin(), order.begin() + count + 1, order.end(),
                    [&](int a, int b) { return scores[a] > scores[b]; });
  for (int i = 0; i < count; ++i) margin = std::min(margin, scores[order[i]] - scores[order[i + 1]]);
  order.resize(count);
  return order;
}

// False if the token is too near a tie to judge.
bool check_token(const std::uint16_t* logits, const std::vector<float>& bias, const float* weights,
                 const int* indices) {
  std::vector<double> sigmoid(kExperts);
  std::vector<double> group_scores;
  for (int expert = 0; expert < kExperts; ++expert) {
    sigmoid[expert] = 1 / (1 + std::exp(-std::bit_cast<float>(std::uint32_t{logits[expert]} << 16)));
  }
  for (int first = 0; first < kExperts; first += 32) {
    std::vector<double> group(32);
    for (int i = 0; i < 32; ++i) group[i] = sigmoid[first + i] + bias[first + i];
    std::sort(group.begin(), group.end(), std::greater());
    group_scores.push_back(group[0] + group[1]);
  }
  double margin = 1;
  std::vector<double> kept(kExperts);
  for (const int group : greatest(group_scores, 4, margin)) {
    for (int expert = group * 32; expert < group * 32 + 32; ++expert) kept[expert] = sigmoid[expert] + bias[expert];
  }
  const std::vector<int> chosen = greatest(kept, kChosen, margin);
  if (margin < 1e-5) return false;
  double total = 0;
  for (const int expert : chosen) total += sigmoid[expert];
  for (int i = 0; i < kChosen; ++i)
    require(indices[i] == chosen[i] && std::abs(weights[i] - 2.5 * sigmoid[chosen[i]] / total) < 1e-5);
  return true;
}

void route(const frit::Options& options) {
  const frit::Program router("y,indices=fused_add_topk_div(x,bias,8,4,2,k,scale=scale)  # spelt unlike the bundle's",
                             options);
  const frit::Kernel kernel =
      router.compile({{"scale", "float"}, {"k", "8"}, {"bias", "f32[256]"}, {"x", "bf16[?, 256]"}});
  frit::testing::Random random(5);
  std::vector<float> bias(kExperts);
  for (float& value : bias) value = static_cast<float>(random.uniform(0, 0.2));
  for (const auto& [tokens, misalignment] : {std::pair{0, 0}, {1, 0}, {4097, 0}, {33, 1}}) {
    std::vector<std::uint16_t> memory(tokens * kExperts + misalignment);
    for (std::uint16_t& bits : memory)
      bits = std::bit_cast<std::uint32_t>(static_cast<float>(random.uniform(-4, 4))) >> 16;
    const std::uint16_t* logits = memory.data() + misalignment;
    for (const bool by_name : {false, true}) {
      std::vector<float> weights(tokens * kChosen);
      std::vector<int> indices(tokens * kChosen);
      const TensorView x(logits, frit::bf16, {tokens, kExperts});
      const TensorView b(bias.data(), frit::f32, {kExperts});
      const TensorView y(weights.data(), frit::f32, {tokens, kChosen});
      const TensorView i(indices.data(), frit::i32, {tokens, kChosen});
      if (by_name) {
        router({{"x", x}, {"bias", b}, {"k", kChosen}, {"scale", 2.5}, {"y", y}, {"indices", i}});
      } else {
        kernel.launch({x, b, kChosen, 2.5, y, i});
      }
      int judged = 0;
      for (int t = 0; t < tokens; ++t)
        judged += check_token(logits + t * kExperts, bias, &weights[t * kChosen], &indices[t * kChosen]) ? 1 : 0;
      require(judged >= tokens * 0.9);
    }
  }
}

void scale_in_child(const frit::Options& options) {
  const pid_t child = fork();
  if (child == 0) {
    scale(options, 3, 8, 2);
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  require(status == 0);
}

// Made before anything of frit's or NVRTC's, and so destroyed after.
struct AtExit {
  std::function<void()> job = [] {};
  ~AtExit() {
    try {
      job();
    } catch (const std::exception& error) {
      std::printf("%s\n", error.what());
    }
  }
} at_exit;

}  // namespace

int main(int argc, char** argv) try {
  const std::string job = argc > 1 ? argv[1] : "";
  frit::Options options{.device = "sim"};
  if (argc > 2) options.bundles = {frit::Bundle::from_file(argv[2])};
  if (job == "scale") {
    scale(options, 3, 8, 2);
  } else if (job == "scale-and-widen") {
    scale(options, 3, 8, 2);
    scale(options, 5, 16, 3, /*wide=*/true);
  } else if (job == "scale-other-sizes") {
    scale(options, 100, 7, -4);
    scale(options, 1, 24, 9, /*wide=*/true);
  } else if (job == "route") {
    route(options);
  } else if (job == "compile-then-fork") {
    frit::build_bundle("m.toml", "m.bundle", {.threads = 1});
    scale_in_child(options);
  } else if (job == "launch-at-exit") {
    scale(options, 3, 8, 2);
    at_exit.job = [options] {
      scale(options, 3, 8, 5);
      std::printf("launched at exit\n");
      scale(options, 3, 8, 5, /*wide=*/true);
      std::printf("compiled at exit\n");
    };
  } else {
    throw std::runtime_error("no such job");
  }
  std::printf("compiles: %d\n", static_cast<int>(frit::counters().compiles));
  return 0;
} catch (const std::exception& error) {
  std::printf("%s\n", error.what());
  return 1;
}
