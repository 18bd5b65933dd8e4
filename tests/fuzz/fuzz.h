#pragma once

#include <array>
#include <string_view>

#include "compiler/heuristics/heuristics.h"
#include "tests/fuzz/case.h"

namespace frit::fuzz {

// Each family includes those before it.
enum class Family : std::uint8_t { pointwise, rows, selection, products, ordering, chains };
inline constexpr std::array<std::string_view, 6> kFamilyNames = {"pointwise", "rows",     "selection",
                                                                 "products",  "ordering", "chains"};

Case generate(Family family, std::uint64_t seed);

// Gives each fusion group a config drawn at random from the legal ones, and adds it to `drawn`.
ConfigPicker random_configs(std::uint64_t seed, std::vector<ScheduleConfig>& drawn);

// Fills in the type and shape of the program's one output. False if the front end refuses the program.
bool infer(const Case& test, Value& output);

struct Outcome {
  enum class Kind : std::uint8_t { agreed, refused, differed, failed };

  Kind kind = Kind::agreed;  // refused: the evaluator found fault with the program or its arguments
  std::string message;
  bool ran_as_kernel = false;
  std::vector<ScheduleConfig> configs;  // that were drawn at random
  std::int64_t compared = 0;            // elements
  std::int64_t unbounded = 0;           // approximate elements with no finite error bound, which are not compared
};

// Runs the case on the reference evaluator and on the test device, and compares all the memory of both.
Outcome run(const Case& test);

// A case that is as simple as could be found, and that goes wrong in the same way.
Case shrink(Case test, const Outcome& outcome);

}  // namespace frit::fuzz
