#pragma once

#include "api/inspect.h"

namespace frit::cli {

// Runs `frit doctor --schedules` with the device's optional features on, and then with each off, and gives a finding on
// each. Every run is a process of its own, since a faulty kernel spoils its context, or never ends.
std::vector<Finding> try_features(const Device& device);

}  // namespace frit::cli
