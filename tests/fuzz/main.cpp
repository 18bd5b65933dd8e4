// Runs random programs on the reference evaluator and on the test device, and shrinks those on which the two differ.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdio>

#include "frit/error.h"
#include "tests/fuzz/fuzz.h"

namespace frit::fuzz {
namespace {

constexpr const char* kUsage =
    "usage: fuzz_programs pointwise|rows|selection|products|ordering|chains [--seed FIRST] [--count N]\n"
    "                     [--no-shrink] [--verbose]\n"
    "Each program has a seed of its own. FRIT_TEST_DEVICE names the device (default: sim).\n";

struct Settings {
  Family family;
  std::uint64_t seed = 0;
  std::uint64_t count = 100;
  bool shrinks = true;
  bool verbose = false;
};

bool parse_number(std::string_view text, std::uint64_t& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

std::optional<Settings> parse_settings(const std::vector<std::string_view>& words) {
  const auto name = std::find(kFamilyNames.begin(), kFamilyNames.end(), words.empty() ? "" : words[0]);
  if (name == kFamilyNames.end()) return std::nullopt;
  Settings settings{static_cast<Family>(name - kFamilyNames.begin())};
  for (std::size_t i = 1; i < words.size(); ++i) {
    if (words[i] == "--no-shrink") {
      settings.shrinks = false;
    } else if (words[i] == "--verbose") {
      settings.verbose = true;
    } else if ((words[i] == "--seed" || words[i] == "--count") && i + 1 < words.size()) {
      std::uint64_t& number = words[i] == "--seed" ? settings.seed : settings.count;
      if (!parse_number(words[++i], number)) return std::nullopt;
    } else {
      return std::nullopt;
    }
  }
  return settings;
}

void say(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

Outcome try_seed(const Settings& settings, std::uint64_t seed) {
  const std::string title = fmt::format("{} --seed {}", kFamilyNames[static_cast<int>(settings.family)], seed);
  Case test;
  try {
    test = generate(settings.family, seed);
  } catch (const Error& error) {
    say(fmt::format("FAILED {} in the front end: {}\n", title, error.what()));
    return {Outcome::Kind::failed};
  }
  if (settings.verbose) say(title + "\n" + to_string(test));
  Outcome outcome = run(test);
  if (outcome.kind == Outcome::Kind::agreed) return outcome;
  if (settings.shrinks && outcome.kind != Outcome::Kind::refused) {
    test = shrink(test, outcome);
    outcome = run(test);
  }
  say(fmt::format("FAILED {}: {}\n{}", title, outcome.message, to_string(test)));
  for (const ScheduleConfig& config : outcome.configs) say("  with the config " + to_string(to_json(config)));
  return outcome;
}

bool try_seeds(const Settings& settings) {
  std::uint64_t agreed = 0, kernels = 0, configs = 0, compared = 0, unbounded = 0;
  for (std::uint64_t i = 0; i < settings.count; ++i) {
    const Outcome outcome = try_seed(settings, settings.seed + i);
    agreed += outcome.kind == Outcome::Kind::agreed ? 1 : 0;
    kernels += outcome.ran_as_kernel ? 1 : 0;
    configs += outcome.configs.size();
    compared += outcome.compared;
    unbounded += outcome.unbounded;
  }
  say(
      fmt::format("{} of {} programs from seed {} agree; {} ran as a Kernel; {} random configs; {} elements compared, "
                  "{} with no error bound",
                  agreed, settings.count, settings.seed, kernels, configs, compared, unbounded));
  return agreed == settings.count;
}

}  // namespace
}  // namespace frit::fuzz

int main(int argc, char** argv) {
  const auto settings = frit::fuzz::parse_settings({argv + 1, argv + argc});
  if (!settings) {
    std::fputs(frit::fuzz::kUsage, stderr);
    return 2;
  }
  return frit::fuzz::try_seeds(*settings) ? 0 : 1;
}
