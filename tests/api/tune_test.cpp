// Tuning on the simulator, with a clock that the tests control.

#include "api/tune.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "api/manifest.h"
#include "api/signature.h"
#include "api/tuning_records.h"
#include "runtime/bundle_file.h"
#include "runtime/disk_cache.h"
#include "tests/io/scratch.h"

namespace frit {
namespace {

constexpr char kNorm[] = "y = x / sum(abs(x), -1, keepdims=True)";
constexpr int kRows = 200, kColumns = 1024;

// Records would outlast the tests in a shared cache. This is set before frit reads its environment.
const Scratch cache_folder;
const int kIsSet = setenv("FRIT_CACHE_DIR", cache_folder.path("cache").c_str(), 1);

class Tuning : public ::testing::Test {
 protected:
  Tuning() { DiskCache::from_environment().store_tuning(key(), ""); }

  static std::string key(const CompilerOptions& options = {}) { return tuning_key(*parse_program(kNorm), {}, options); }
  static std::vector<NamedArgument> inputs(std::int64_t rows = kRows, std::int64_t columns = kColumns) {
    return {{"x", TensorView(nullptr, f32, {rows, columns})}};
  }

  // The default takes 10 us, the first candidate with another block size takes `time`, and the others take 20.
  Tuned tune_with(double time, const Program& program, const TuneOptions& options = {.candidates = 3}) {
    timed.clear();
    winner = 0;
    return tune(program, inputs(), options, [&](std::span<const ScheduleConfig> configs, const auto& call) {
      call();
      timed.push_back(configs[0]);
      if (timed.size() == 1) return 10.0;
      if (winner != 0 || configs[0].threads == timed[0].threads) return 20.0;
      winner = configs[0].threads;
      return time;
    });
  }

  // The block size that a new process would use.
  static int threads_for(const std::vector<NamedArgument>& arguments, const Options& options = {.device = "sim"}) {
    const Source source{parse_program(kNorm), options};
    const std::vector<ArgumentSpec> signature = specs_of(arguments);
    const auto prepared = prepare_for_jit(source, signature, elaborate(*source.parsed, signature),
                                          *resolve(options.device), Variants::first, "");
    return prepared->flat().plan().variants[0].kernels[0].threads;
  }

  static void edit_record(std::string_view from, std::string_view to) {
    const DiskCache cache = DiskCache::from_environment();
    std::string text = cache.load_tuning(key());
    ASSERT_NE(text.find(from), std::string::npos) << text;
    cache.store_tuning(key(), text.replace(text.find(from), from.size(), to));
  }

  Program program{kNorm, {.device = "sim"}};
  std::vector<ScheduleConfig> timed;
  int winner = 0;
  Scratch scratch;
};

TEST_F(Tuning, TheQuickestCandidateServesItsClassOfShapesOnItsModelOfGpu) {
  const int short_rows = threads_for(inputs(kRows, 64)), other_gpu = threads_for(inputs(), {.device = "sim:sm_100"});
  std::vector<std::string> lines;
  const Tuned result =
      tune_with(4, program, {.candidates = 3, .progress = [&](const auto& line) { lines.push_back(line); }});
  EXPECT_EQ(result.default_microseconds, 10);
  EXPECT_EQ(result.best_microseconds, 4);
  EXPECT_EQ(timed.size(), 4);
  EXPECT_EQ(lines.size(), 4);
  EXPECT_EQ(threads_for(inputs()), winner);
  EXPECT_EQ(threads_for(inputs(5 * kRows)), winner);
  EXPECT_EQ(threads_for(inputs(kRows, 64)), short_rows);
  EXPECT_EQ(threads_for(inputs(), {.device = "sim:sm_100"}), other_gpu);
  EXPECT_EQ(threads_for(inputs(), {.device = "sim", .fast = true}), timed[0].threads);
}

TEST_F(Tuning, AGainWithinTheNoiseKeepsTheDefaultAndReplacesAnEarlierWinner) {
  tune_with(4, program);
  EXPECT_EQ(tune_with(9.9, program).best_microseconds, 10);
  EXPECT_EQ(threads_for(inputs()), timed[0].threads);
}

TEST_F(Tuning, LeavesTheCallersDataAloneAndItsProgramUsesTheWinner) {
  std::vector<float> x(std::size_t{kRows} * kColumns, 3), y(x.size(), -1);
  const std::vector<NamedArgument> arguments = {{"x", TensorView(x.data(), {kRows, kColumns})},
                                                {"y", TensorView(y.data(), {kRows, kColumns})}};
  const auto plans_made = [] { return counters().memory_hits + counters().disk_hits + counters().compiles; };
  program(arguments);
  y.assign(y.size(), -1);
  double time = 100;
  tune(program, arguments, {.candidates = 1}, [&](auto, const auto& call) { return call(), time /= 2; });
  EXPECT_EQ(x, std::vector<float>(x.size(), 3));
  EXPECT_EQ(y, std::vector<float>(y.size(), -1));
  const std::uint64_t before = plans_made();
  program(arguments);
  EXPECT_EQ(plans_made(), before + 1);
  EXPECT_EQ(y, std::vector(y.size(), 1.0F / kColumns));
}

TEST_F(Tuning, ACandidateWithOtherResultsIsRejected) {
  // After the default has been timed, this GPU's kernels do nothing.
  auto& driver = const_cast<Driver&>(Driver::simulator());
  const auto launch = driver.launch_kernel_ex;
  std::string lines;
  const TuneOptions options{.candidates = 2, .progress = [&](const std::string& line) { lines += line; }};
  int timings = 0;
  tune(program, inputs(), options, [&](auto, const auto&) {
    driver.launch_kernel_ex = [](const void*, void*, void**, void**) { return 0; };
    return 1.0 / ++timings;
  });
  driver.launch_kernel_ex = launch;
  EXPECT_EQ(timings, 1);
  EXPECT_NE(lines.find("rejected"), std::string::npos) << lines;
  EXPECT_NE(lines.find("in 'y', element 0 is"), std::string::npos) << lines;
}

TEST_F(Tuning, WithBatchInvarianceNoCandidateSharesARowOutDifferently) {
  tune_with(4, Program(kNorm, {.device = "sim", .batch_invariant = true}), {.candidates = 20});
  EXPECT_GT(timed.size(), 1);
  for (const ScheduleConfig& config : timed) {
    EXPECT_EQ(config.tile_threads, timed[0].tile_threads);
    EXPECT_EQ(config.vector, timed[0].vector);
  }
}

TEST_F(Tuning, AStaleOrDamagedRecordIsIgnored) {
  const std::pair<const char*, const char*> edits[] = {{R"("kind":"rows")", R"("kind":"columns")"},
                                                       {R"("changes":{)", R"("changes":{"no_such_field":1,)"},
                                                       {R"("changes":{)", R"("changes":{"kind":"pointwise",)"},
                                                       {"x=f32[200,1024]", "x=f32[200]"},
                                                       {"x=f32[200,1024]", "x=f32[-"},
                                                       {"]}\n", ""}};
  for (const auto& [from, to] : edits) {
    tune_with(4, program);
    ASSERT_EQ(threads_for(inputs()), winner);
    edit_record(from, to);
    EXPECT_EQ(threads_for(inputs()), timed[0].threads) << to;
  }
}

TEST_F(Tuning, ASavedFileIsBuiltIntoABundleForItsArchitecture) {
  const auto block_sizes = [&](std::string_view head, const std::string& arch) {
    const std::string text =
        fmt::format("{}\n[[kernel]]\nprogram = '{}'\nsignature = ['x=f32[?,1024]']\ndense_only = true\n", head, kNorm);
    const std::string bundle = compile_bundle(read_manifest(scratch.put("m.toml", text), {&arch, 1}).kernels);
    const Plan plan = decode_bundle(bundle).at(0).plan;
    std::multiset<int> sizes;
    for (const Variant& each : plan.variants) sizes.insert(each.kernels[0].threads);
    return sizes;
  };
  const std::multiset<int> untuned = block_sizes("", "sm_90");

  const std::string path = scratch.put("tuned.json", R"({"frit_tuning_records": [{"from": "a later release"}]})");
  for (int round = 0; round < 2; ++round) tune_with(4, program, {.candidates = 3, .save_to = path});
  EXPECT_NE(scratch.get("tuned.json").find("a later release"), std::string::npos);
  EXPECT_EQ(parse_records(scratch.get("tuned.json"), path, [](const auto&) {}).size(), 1);

  EXPECT_EQ(block_sizes("tuning = 'tuned.json'", "sm_90").count(winner), untuned.count(winner) + 1);
  EXPECT_EQ(block_sizes("tuning = 'tuned.json'", "sm_80"), block_sizes("", "sm_80"));
  EXPECT_EQ(block_sizes("", "sm_90"), untuned);  // the cache's records are no part of a build
}

TEST_F(Tuning, FollowsTheStridesOfAnUpdatedInput) {
  const Program scale("x[...] = x / max(abs(x), -1, keepdims=True) * s", {.device = "sim"});
  const TensorView view(reinterpret_cast<void*>(4), f32, {9, 100}, {-130, 1});
  const TuneOptions options{.candidates = 2, .save_to = scratch.path("tuned.json")};
  int timings = 0;
  tune(scale, {{"x", view}, {"s", 2.0}}, options, [&](auto, const auto& call) { return call(), 1.0 / ++timings; });
  EXPECT_EQ(timings, 3);
  const std::vector<TuningRecord> records = parse_records(scratch.get("tuned.json"), "", [](const auto&) {});
  const std::vector<Binding> bindings = records.at(0).example.bindings();
  EXPECT_EQ(bindings.at(0).stride(0), -130);
  EXPECT_EQ(bindings.at(1).type, f64);
}

TEST_F(Tuning, RefusesWhatItCannotDoBeforeItStarts) {
  EXPECT_TRUE(refuses([&] { program.tune(inputs()); }, {"cannot time 'sim"}));
  EXPECT_TRUE(refuses([&] { tune_with(4, program, {.candidates = 0}); }, {"at least 1"}));
  const std::string path = scratch.put("notes.json", R"({"mine": 1})");
  EXPECT_TRUE(refuses([&] { tune_with(4, program, {.save_to = path}); }, {"not a file of tuning records"}));
  EXPECT_EQ(scratch.get("notes.json"), R"({"mine": 1})");
  EXPECT_TRUE(timed.empty());
}

}  // namespace
}  // namespace frit
