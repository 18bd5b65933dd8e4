// Traces one launch for bench/tracing.py: a JSON request on stdin, a JSON answer on stdout.
#include <cstdio>
#include <iostream>
#include <iterator>

#include "bench/trace/sample.h"
#include "support/error.h"
#include "support/json.h"

namespace frit::trace {
namespace {

template <class T>
const T& as(const Json* json) {
  const T* value = json ? json->as<T>() : nullptr;
  if (!value) fail("the request is not one that bench/tracing.py makes: run make");
  return *value;
}

std::int64_t integer(const Json& json) { return as<std::int64_t>(&json); }

Step read_step(const Json::Array& fields, std::size_t slot_count) {
  const auto slots = [&](const Json& list) {
    std::vector<int> found;
    for (const Json& slot : as<Json::Array>(&list)) {
      if (static_cast<std::size_t>(integer(slot)) >= slot_count) fail("there is no slot {}", integer(slot));
      found.push_back(static_cast<int>(integer(slot)));
    }
    return found;
  };
  return {.op = static_cast<Op>(integer(fields.at(0))),
          .guard = static_cast<int>(integer(fields.at(1))),
          .guard_negated = as<bool>(&fields.at(2)),
          .results = slots(fields.at(3)),
          .sources = slots(fields.at(4)),
          .detail = integer(fields.at(5)),
          .bytes = static_cast<int>(integer(fields.at(6))),
          .is_first = as<bool>(&fields.at(7)),
          .is_rare = as<bool>(&fields.at(8)),
          .uses = slots(fields.at(9))};
}

Launch read_launch(const Json& request) {
  Launch launch{.blocks = as<std::int64_t>(request.find("blocks")),
                .threads = static_cast<int>(as<std::int64_t>(request.find("threads"))),
                .region_bits = static_cast<int>(as<std::int64_t>(request.find("region_bits")))};
  for (const Json& constant : as<Json::Array>(request.find("slots"))) {
    Value& value = launch.slots.emplace_back();
    if (!constant.as<std::int64_t>()) continue;
    value.lanes.fill(static_cast<std::uint32_t>(integer(constant)));
    value.unknown = 0;
  }
  for (const Json& step : as<Json::Array>(request.find("steps"))) {
    launch.steps.push_back(read_step(as<Json::Array>(&step), launch.slots.size()));
  }
  for (const Json& each : as<Json::Array>(request.find("indices"))) {
    const auto& fields = as<Json::Array>(&each);
    const auto* same = fields.at(4).as<std::int64_t>();
    launch.indices[integer(fields.at(0))] = {static_cast<int>(integer(fields.at(1))),
                                             static_cast<std::uint64_t>(integer(fields.at(2))), as<bool>(&fields.at(3)),
                                             same ? std::optional<std::uint64_t>(*same) : std::nullopt};
  }
  return launch;
}

Json describe(const Launch& launch, const Section& section) {
  Json::Array steps;
  for (std::size_t at = 0; at < section.steps.size(); ++at) {
    const Totals& each = section.steps[at];
    if (each.issues == 0 || (!launch.steps[at].is_first && each.sectors + each.passes == 0)) continue;
    steps.emplace_back(Json::Array{at, each.issues, each.sectors, each.guessed, each.missed, each.passes, each.region});
  }
  return Json::Object{{"blocks", section.blocks},
                      {"traced_blocks", section.traced},
                      {"bytes_in_flight", section.bytes_in_flight},
                      {"most_instructions", section.most_instructions},
                      {"most_sectors", section.most_sectors},
                      {"steps", steps}};
}

Json answer(const Json& request) {
  const Launch launch = read_launch(request);
  const Sampling sampling{.resident_blocks = as<std::int64_t>(request.find("resident_blocks")),
                          .cache_bytes = static_cast<double>(as<std::int64_t>(request.find("cache_bytes"))),
                          .work = as<std::int64_t>(request.find("work"))};
  Json::Array sections;
  for (const Section& section : sample(launch, sampling)) sections.push_back(describe(launch, section));
  return sections;
}

}  // namespace
}  // namespace frit::trace

int main() try {
  std::ios::sync_with_stdio(false);
  const std::string request(std::istreambuf_iterator<char>(std::cin), {});
  std::puts(to_string(frit::trace::answer(frit::parse_json(request, "the request"))).c_str());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
