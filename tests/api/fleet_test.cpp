// Many processes and one cache.

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

#include "runtime/disk_cache.h"
#include "tests/api/deployed.h"
#include "tests/harness/random.h"

namespace frit {
namespace {

using Clock = std::chrono::steady_clock;

class Fleet : public Deployed {
 protected:
  pid_t start_worker(const std::string& job = "scale") { return start({FRIT_WORKER, job}, variables); }
  std::string run_worker(const std::string& job = "scale") { return finish(start_worker(job)); }

  Words cache_files() const {
    Words names;
    std::error_code error;
    for (llvm::sys::fs::directory_iterator at(cache.folder(), error), end; !error && at != end; at.increment(error)) {
      names.push_back(at->path().substr(scratch.path("").size()));
    }
    return names;
  }

  DiskCache cache{scratch.path("caf\xc3\xa9 cache"), 1 << 30};
  Words variables = {"FRIT_CACHE_DIR=" + cache.folder()};
};

TEST_F(Fleet, SixteenProcessesOnAnEmptyCacheCompileOnce) {
  std::vector<pid_t> workers(16);
  for (pid_t& worker : workers) worker = start_worker();
  Words printed;
  for (const pid_t worker : workers) printed.push_back(finish(worker));
  EXPECT_EQ(std::count(printed.begin(), printed.end(), "compiles: 1\n"), 1);
  EXPECT_EQ(std::count(printed.begin(), printed.end(), "compiles: 0\n"), 15);
  EXPECT_EQ(cache.usage().entries, 1);
}

TEST_F(Fleet, AProcessKilledWhileCompilingHoldsUpNoOther) {
  const Clock::time_point began = Clock::now();
  ASSERT_EQ(run_worker(), "compiles: 1\n");
  const Clock::duration lifetime = Clock::now() - began;
  testing::Random random(::testing::UnitTest::GetInstance()->random_seed());
  for (int round = 0; round < 20; ++round) {
    cache.clear();
    const pid_t victim = start_worker();
    std::this_thread::sleep_for(lifetime * random.uniform(0, 1));
    const pid_t survivor = start({FRIT_WORKER, "scale"}, {variables[0], "FRIT_LOG=1"});
    kill(victim, SIGKILL);
    finish(victim);
    const std::string printed = finish(survivor);
    ASSERT_TRUE(printed.ends_with("compiles: 1\n") || printed.ends_with("compiles: 0\n")) << printed;
    ASSERT_EQ(printed.find("cache:"), std::string::npos) << printed;  // it met no bad entry and gave up on no lock
  }
}

TEST_F(Fleet, AProcessKilledWhileWritingLeavesWholeEntries) {
  const Code code{std::string(64, 'f'), "sm_90", "NVRTC 13.0", std::string(300000, 'p')};
  testing::Random random(2);
  int left_a_draft = 0;
  for (int round = 0; round < 200; ++round) {
    cache.clear();
    const pid_t victim = fork();
    while (victim == 0) {
      const DiskCache::Lock lock(cache, code.key);
      cache.store(code);
    }
    while (cache_files().empty()) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::microseconds(random.below(3000)));
    kill(victim, SIGKILL);
    waitpid(victim, nullptr, 0);
    for (const std::string& name : cache_files()) left_a_draft += name.ends_with(".frit-draft") ? 1 : 0;
    ASSERT_EQ(cache.verify(), Words{});
    ASSERT_EQ(cache.load(code.key).value_or(code).ptx, code.ptx);
    ASSERT_TRUE(DiskCache::Lock(cache, code.key, {}).is_held());
  }
  EXPECT_GT(left_a_draft, 0) << "no kill fell within a write";
}

TEST_F(Fleet, DamageToEveryFileCostsOneCompileEach) {
  ASSERT_EQ(run_worker("scale-and-widen"), "compiles: 2\n");
  for (const bool truncate : {true, false}) {
    for (const std::string& name : cache_files()) {
      std::string bytes = scratch.get(name);
      truncate ? bytes.resize(bytes.size() / 2) : void(bytes[bytes.size() / 2] ^= 1);
      scratch.put(name, bytes);
    }
    EXPECT_EQ(run_worker("scale-and-widen"), "compiles: 2\n");
    EXPECT_EQ(run_worker("scale-and-widen"), "compiles: 0\n");
  }
}

TEST_F(Fleet, TheCacheIsFoundThroughTheEnvironmentAndCanMove) {
  EXPECT_EQ(run({FRIT_WORKER, "scale"}), "compiles: 1\n");
  EXPECT_EQ(scratch.file_count(), 0);
  EXPECT_EQ(run({FRIT_WORKER, "scale"}, {"HOME=" + scratch.path("home")}), "compiles: 1\n");
  EXPECT_EQ(run({FRIT_WORKER, "scale"}, {"XDG_CACHE_HOME=" + scratch.path("home/.cache"), "HOME=/nowhere"}),
            "compiles: 0\n");
  ASSERT_EQ(rename(scratch.path("home/.cache/frit").c_str(), scratch.path("moved").c_str()), 0);
  EXPECT_EQ(run({FRIT_WORKER, "scale"}, {"FRIT_CACHE_DIR=moved", "FRIT_NO_JIT=1"}), "compiles: 0\n");
  EXPECT_EQ(run({FRIT_WORKER, "scale"}, {"FRIT_CACHE_DIR=moved", "FRIT_CACHE_MAX_BYTES=0"}), "compiles: 1\n");
  EXPECT_TRUE(
      says(run({FRIT_WORKER, "scale"}, {"FRIT_NO_JIT=1"}), {"FRIT_NO_JIT", "x=f32[3,8] s=2", "sm_90", "exit 1"}));
}

TEST_F(Fleet, TheCacheCommandCountsRepairsAndClears) {
  ASSERT_EQ(run_worker("scale-and-widen"), "compiles: 2\n");
  EXPECT_TRUE(says(run({FRIT_PROGRAM, "cache", "stats"}, variables), {cache.folder(), "entries  2"}));
  EXPECT_TRUE(says(run({FRIT_PROGRAM, "cache", "stats"}, {variables[0], "FRIT_CACHE_MAX_BYTES=9G"}), {"'9G'"}));
  const Words names = cache_files();
  const std::string damaged =
      *std::find_if(names.begin(), names.end(), [](auto& name) { return name.ends_with("-code"); });
  scratch.put(damaged, "");
  scratch.put("caf\xc3\xa9 cache/mine", "kept");
  EXPECT_TRUE(
      says(run({FRIT_PROGRAM, "cache", "verify"}, variables), {damaged + ": it is empty", "1 sound, 1 removed"}));
  EXPECT_TRUE(says(run({FRIT_PROGRAM, "cache", "clear"}, variables), {"1 removed"}));
  EXPECT_EQ(cache_files(), Words{"caf\xc3\xa9 cache/mine"});
  EXPECT_TRUE(says(run({FRIT_PROGRAM, "cache", "purge"}, variables), {"stats, verify or clear", "exit 2"}));
}

TEST_F(Fleet, CompilingDoesNotSpoilALaterFork) {
  scratch.put("m.toml", "[[kernel]]\nprogram = 'y = -x'\nsignature = ['x=f32[]']\narchitectures = ['sm_90']");
  EXPECT_TRUE(run_worker("compile-then-fork").starts_with("compiles: "));
}

TEST_F(Fleet, AStaticDestructorCanLaunchAndIsToldWhyItCannotCompile) {
  EXPECT_EQ(run_worker("launch-at-exit"),
            "compiles: 1\nlaunched at exit\nthe process is exiting, and NVRTC can no longer compile\n");
}

}  // namespace
}  // namespace frit
