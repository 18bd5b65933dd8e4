#pragma once

#include <functional>
#include <string>
#include <vector>

#include "api/example.h"

// What tuning found, as docs/tuning.md describes it, and how the compiler gets to use it.
namespace frit {

struct TuningRecord {
  struct Group {
    Json chosen;   // the config that the heuristics gave
    Json changes;  // that make the winner of it
  };

  std::string kernel;  // tuning_key()
  std::string gpu;     // its model
  std::string arch;
  Example example;
  std::vector<Group> groups;
};

// A digest of the program, its compile-time arguments, and the options that change its code.
std::string tuning_key(const ParsedProgram& program, std::span<const ArgumentSpec> signature,
                       const CompilerOptions& options);

using Warn = std::function<void(const std::string& warning)>;

// The records in a file's text, oldest first. What is damaged is left out, and `warn` is told.
std::vector<TuningRecord> parse_records(std::string_view text, const std::string& path, const Warn& warn);

// The file's text with the record last, in place of any for the same call on the same GPU. The text may be empty. An
// input Error if it is not a file of records.
std::string with_record(std::string_view text, const std::string& path, const TuningRecord& record);
void check_records_file(std::string_view text, const std::string& path);

// Those of FRIT_TUNING, and then those of the cache, for this kernel and model of GPU.
std::vector<TuningRecord> records_for(const std::string& kernel, const Gpu& gpu);

// Gives each group the winner of the last record that is for its class of arguments, and is not stale. Null if there
// are no records.
ConfigPicker recorded_configs(std::vector<TuningRecord> records, std::vector<PlanParameter> parameters);

}  // namespace frit
