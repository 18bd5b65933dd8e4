#pragma once

#include <string>
#include <vector>

#include "api/inspect.h"

namespace frit::testing {

// A program taken through the pipeline for dense arguments, with nothing compiled or run.
struct Planned {
  // `signature` is as in "x=bf16[3,8] k=2". Its sizes are examples, as those of a call are.
  Planned(const std::string& text, const std::string& signature, const std::string& arch = "sm_90",
          const ConfigPicker& picker = {});

  std::int64_t value(const Expr& expr) const;

  Elaboration elaboration;
  std::vector<ScheduleConfig> configs;  // one for each fusion group
  Variant variant;
};

}  // namespace frit::testing
