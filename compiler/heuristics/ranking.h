#pragma once

#include "compiler/heuristics/cost.h"
#include "compiler/heuristics/problem.h"

// Compares a group's configs by the cost model.
namespace frit::heuristics {

// Of the group alone in a kernel. Nothing if the config is not legal.
std::optional<KernelCost> cost_of(const Problem& problem, const ScheduleConfig& config, const LaunchValues& values);

// The first candidate that the cost model finds bound by memory; or else the quickest.
ScheduleConfig cheapest(const Problem& problem, std::span<const ScheduleConfig> candidates);

}  // namespace frit::heuristics
