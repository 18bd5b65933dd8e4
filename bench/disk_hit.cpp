// From program text to a launchable kernel when the code is in the disk cache and the libraries are loaded. A process
// takes each kernel from the disk only once, so every sample is a program of its own.
//
//   bench_disk_hit [DEVICE [OTHER_ENTRIES]]

#include <llvm/Support/FileSystem.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "frit/frit.h"
#include "runtime/disk_cache.h"
#include "support/error.h"

namespace frit {
namespace {

constexpr int kSamples = 21;

// The kernel that a call with these dense, aligned tensors would use.
void prepare(const Device& device, int sample) {
  const Program blend(fmt::format("C{} = A*m + B*(1-m)", sample), {.device = device, .dense_only = true});
  blend.compile({{"A", "bf16[1024,4096]"}, {"B", "bf16[1024,4096]"}, {"m", "bool[1024,4096]"}});
}

void fill_cache(const Device& device, int other_entries) {
  const pid_t child = fork();
  if (child == 0) {
    const DiskCache cache = DiskCache::from_environment();
    for (int i = 0; i < other_entries; ++i) cache.store({.key = fmt::format("{:064x}", i)});
    for (int sample = 0; sample <= kSamples; ++sample) prepare(device, sample);
    _exit(0);
  }
  int status = -1;
  if (waitpid(child, &status, 0) != child || status != 0) fail_system("the cache could not be filled");
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

void measure(const Device& device, int other_entries) {
  fill_cache(device, other_entries);
  prepare(device, kSamples);  // loads the libraries
  const Counters before = counters();
  std::vector<double> wall;
  std::vector<double> processor;
  for (int sample = 0; sample < kSamples; ++sample) {
    const auto start = std::chrono::steady_clock::now();
    const std::clock_t ticks = std::clock();
    prepare(device, sample);
    processor.push_back(1e3 * static_cast<double>(std::clock() - ticks) / CLOCKS_PER_SEC);
    wall.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  if (counters().compiles != 0 || counters().disk_hits - before.disk_hits < kSamples)
    fail_internal("not all were disk hits");
  std::puts(fmt::format("{}, {} entries: median {:.2f} ms ({:.2f} ms of processor time) over {} programs",
                        device.name(), DiskCache::from_environment().usage().entries, median(wall), median(processor),
                        kSamples)
                .c_str());
}

}  // namespace
}  // namespace frit

int main(int argc, char** argv) {
  llvm::SmallString<128> folder;
  if (llvm::sys::fs::createUniqueDirectory("frit-bench", folder)) return 1;
  setenv("FRIT_CACHE_DIR", folder.c_str(), 1);
  int status = 0;
  try {
    frit::measure(argc > 1 ? argv[1] : "sim", argc > 2 ? std::atoi(argv[2]) : 0);
  } catch (const frit::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    status = 1;
  }
  llvm::sys::fs::remove_directories(folder);
  return status;
}
