#pragma once

#include <string>
#include <vector>

#include "api/difference.h"
#include "tools/cli/job.h"

// What `frit doctor --full` runs: a small program for each kind of schedule. They are listed in schedules.json, which
// scripts/gpu_check.py reads too. A new kind of schedule needs an entry there.
namespace frit::cli {

struct SelfTest {
  std::string name;
  std::string schedule;  // words that `frit explain` gives for it from sm_80 on
  JobOptions job;
  double tolerance;  // the error allowed in a float, as a share of its tensor's largest value
};

std::vector<SelfTest> self_tests();

// Runs the program on the device and on the reference evaluator, and compares the results. It throws no Error.
Finding run_self_test(const SelfTest& test, const Device& device);

}  // namespace frit::cli
