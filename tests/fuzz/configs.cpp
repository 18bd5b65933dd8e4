// Random legal configs. Whatever the compiler accepts must give right results, however slowly.

#include <bit>

#include "compiler/heuristics/problem.h"
#include "tests/fuzz/fuzz.h"
#include "tests/harness/random.h"

namespace frit::fuzz {
namespace {

using Kind = ScheduleConfig::Kind;
using testing::Random;

constexpr int kAttempts = 60;
// Code grows with the elements that a thread holds, and so does the time to compile it.
constexpr int kMaxElements = 32;

int power_of_two(Random& random, int least, int most) {
  return 1 << random.between(std::countr_zero(static_cast<unsigned>(least)),
                             std::countr_zero(static_cast<unsigned>(most)));
}

ScheduleConfig draw_blocked(Random& random, const ScheduleConfig& chosen) {
  ScheduleConfig config{
      .kind = random.among({chosen.kind, chosen.kind, Kind::transpose, Kind::pointwise, Kind::rows, Kind::columns})};
  config.threads = power_of_two(random, 32, 1024);
  config.vector = random.percent(40) ? chosen.vector : power_of_two(random, 1, 8);
  config.unroll = random.among({1, 1, 1, 2, 3, 4});
  config.tile_threads = power_of_two(random, 1, config.threads);
  config.lanes_across = power_of_two(random, 1, config.threads / config.tile_threads);
  config.max_unrolled = random.among({1, 4, 16, kMaxElements});
  config.loop_elements = random.among({1, 4, 8, 16});
  config.serial = random.percent(30);
  config.loads_first = random.percent(30);
  config.peel = random.percent(30);
  config.cluster = random.percent(25) ? power_of_two(random, 2, 8) : 1;
  if (config.cluster > 1)
    std::tie(config.tile_threads, config.lanes_across, config.unroll) = std::tuple(config.threads, 1, 1);
  config.share_loops = random.percent(80);
  config.reload = random.percent(20);
  config.cache_row = random.percent(30);
  config.tiny_axis = random.among({0, 4, 4, 16});
  config.max_gathered = random.among({0, 4096, 4096});
  config.early_loads = random.percent(40);
  config.tile = power_of_two(random, 4, 64);
  config.tile_across = power_of_two(random, 8, 128);
  config.source_vector = power_of_two(random, 1, 8);
  config.dense_lanes = random.among({0, 0, 2, 8});
  config.run = random.among({1, 1, 2, 4});
  if (config.kind == Kind::transpose)
    config.threads = std::max(config.threads, config.tile * config.tile_across / kMaxElements);
  return config;
}

ScheduleConfig draw_warpgroups(Random& random, ScheduleConfig config) {
  MatmulConfig& matmul = config.matmul;
  matmul.tile = {power_of_two(random, 64, 128), random.among({32, 32, 64, 64, 64, 128, 256})};
  matmul.warps = {matmul.tile[0] / 16, 1};
  matmul.stages = static_cast<int>(random.between(2, 5));
  matmul.band = random.among({1, 2, 3, 8});
  for (MatmulConfig::Operand& operand : matmul.operands) operand.multicast = random.percent(30);
  config.threads = 32 * matmul.warps[0];
  config.vector = power_of_two(random, 1, 8);
  config.unroll = power_of_two(random, 1, 4);
  return config;
}

ScheduleConfig draw_matmul(Random& random, ScheduleConfig config) {
  MatmulConfig& matmul = config.matmul;
  if (matmul.warpgroups && random.percent(50)) return draw_warpgroups(random, config);
  if (matmul.warpgroups) matmul.operands[0].async = false;
  matmul.warpgroups = matmul.operands[0].multicast = matmul.operands[1].multicast = false;
  const bool streams = random.percent(25);
  matmul.warps = {streams ? 1 : power_of_two(random, 1, 4), streams ? 1 : power_of_two(random, 1, 4)};
  matmul.tile = {matmul.warps[0] * (streams ? 16 : power_of_two(random, 16, 32)),
                 matmul.warps[1] * power_of_two(random, 16, 32)};
  matmul.k_warps = streams ? power_of_two(random, 1, 8) : 1;
  matmul.k_step = streams ? matmul.k_warps * power_of_two(random, 16, 64) : power_of_two(random, 8, 64);
  matmul.stages = streams ? 0 : static_cast<int>(random.between(2, 4));
  matmul.band = random.among({1, 2, 3, 8});
  matmul.result_in_registers = random.percent(50);
  const std::optional<DType> type = random.percent(20) ? std::optional(random.among({f16, bf16, f32})) : std::nullopt;
  for (MatmulConfig::Operand& operand : matmul.operands) {
    operand.type = type.value_or(operand.type);
    if (random.percent(25)) operand.along_k = !operand.along_k;
    if (random.percent(30)) operand.vector = power_of_two(random, 1, 8);
    if (random.percent(30)) operand.async = !operand.async;
  }
  config.threads = 32 * matmul.warps[0] * matmul.warps[1] * matmul.k_warps;
  config.vector = power_of_two(random, 1, 8);
  config.unroll = power_of_two(random, 1, 2);
  return config;
}

ScheduleConfig draw_chain(Random& random, ScheduleConfig config) {
  ChainConfig& chain = config.chain;
  chain.warpgroups = random.percent(chain.warpgroups ? 70 : 30);
  chain.row_warps = power_of_two(random, chain.warpgroups ? 4 : 1, 8);
  if (random.percent(25)) chain.column_warps = power_of_two(random, 1, 2);
  chain.step = power_of_two(random, 16, 128);
  chain.stages = static_cast<int>(random.between(2, 5));
  config.threads = 32 * chain.row_warps * chain.column_warps;
  return config;
}

ScheduleConfig draw(Random& random, const ScheduleConfig& chosen) {
  if (chosen.kind == Kind::chain) return draw_chain(random, chosen);
  return chosen.kind == Kind::matmul ? draw_matmul(random, chosen) : draw_blocked(random, chosen);
}

}  // namespace

ConfigPicker random_configs(std::uint64_t seed, std::vector<ScheduleConfig>& drawn) {
  return [random = Random(seed), &drawn](const ScheduleConfig& chosen, const auto& is_legal) mutable {
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      const ScheduleConfig config = draw(random, chosen);
      // A cluster is legal only under a guard that it fits the GPU.
      if (config.cluster > 1) is_legal.problem.prefer(less_equal(config.cluster, Expr::cluster_limit()));
      if (is_legal(config)) return drawn.emplace_back(config);
    }
    return chosen;
  };
}

}  // namespace frit::fuzz
