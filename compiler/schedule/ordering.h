#pragma once

#include "compiler/schedule/schedule.h"

namespace frit {

// What a schedule needs for scans, and for the collective ops that work in shared memory.

// Up to this k, a top-k of a row in registers is found in k rounds.
inline constexpr int kMaxTopKRounds = 32;

// The most elements of this type that one block sorts.
int sorting_room(DType type, const Target& target);

// Gives scratch to the stage of a top-k, a histogram or a cutoff, and sets how its result lies there. The stage has the
// result's other axes already. Returns false, and changes nothing, if its layout does not allow that.
bool add_scratch(Stage& stage, Schedule& schedule, const ScheduleContext& context);

// Whether a cutoff's scratch has a list for the elements that are still in question, which spares it reading the row.
bool lists_candidates(const Layout& layout);

// The one axis of the layout that the scan runs along; null if it lies on several, or a row is peeled.
const LayoutAxis* scanned_axis(const Node* scan, const Layout& layout);
// The static shared memory through which the scan's warps and blocks exchange their totals, at most.
std::int64_t scan_shared_bytes(const Node* scan, const Layout& layout, int threads);

// A scan that is used only through maps is *streamed*: each stage that needs it works it out for its own points, turn
// by turn, so the row may have any length. Adds the scan to those stages, if they all have this layout. Scans must be
// given from the last to the first.
bool stream_scan(const Node* scan, const Layout& layout, Schedule& schedule);

}  // namespace frit
