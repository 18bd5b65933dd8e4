#pragma once

#include "api/inspect.h"
#include "support/json.h"

namespace frit {

// The front end's graph for bench/graph.py, with every size as a number.
Json graph_json(const Elaboration& elaboration);

}  // namespace frit
