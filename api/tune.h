#pragma once

#include <functional>
#include <span>

#include "api/prepared.h"

namespace frit {

// The microseconds that `call` takes, whose groups have these configs.
using Clock = std::function<double(std::span<const ScheduleConfig> configs, const std::function<void()>& call)>;

// The GPU that the device means. An Error says why it cannot be timed.
Gpu& gpu_to_time(const Device& device);

// Program::tune, for the code that `signature` gets. With no clock it times the GPU.
Tuned tune(const Source& source, std::span<const ArgumentSpec> signature, std::span<const NamedArgument> arguments,
           const TuneOptions& options, const Clock& clock = {});

// The same as program.tune(), with a clock.
Tuned tune(const Program& program, List<NamedArgument> arguments, const TuneOptions& options, const Clock& clock);

}  // namespace frit
