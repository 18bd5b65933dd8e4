#include "compiler/schedule/config.h"

#include <algorithm>

#include "support/dtype.h"
#include "support/error.h"

namespace frit {
namespace {

using Kind = ScheduleConfig::Kind;

constexpr std::string_view kKindNames[] = {"pointwise", "transpose", "rows", "columns", "matmul", "chain"};

// Calls visit(name, field) for each field, or with `kind` for those that matter for that kind.
template <class Visit>
void for_each_field(ScheduleConfig& config, std::optional<Kind> kind, Visit visit) {
  const auto is = [&](Kind wanted) { return kind.value_or(wanted) == wanted; };
  visit("kind", config.kind);
  visit("threads", config.threads);
  visit("vector", config.vector);
  visit("unroll", config.unroll);
  visit("loads_first", config.loads_first);
  if (is(Kind::transpose)) {
    visit("tile", config.tile);
    visit("tile_across", config.tile_across);
    visit("source_vector", config.source_vector);
  }
  if (is(Kind::rows)) {
    visit("peel", config.peel);
    visit("cluster", config.cluster);
  }
  if (is(Kind::columns)) {
    visit("lanes_across", config.lanes_across);
    visit("dense_lanes", config.dense_lanes);
    visit("run", config.run);
  }
  if (is(Kind::rows) || is(Kind::columns)) {
    visit("tile_threads", config.tile_threads);
    visit("max_unrolled", config.max_unrolled);
    visit("loop_elements", config.loop_elements);
    visit("serial", config.serial);
    visit("share_loops", config.share_loops);
    visit("reload", config.reload);
    visit("cache_row", config.cache_row);
    visit("tiny_axis", config.tiny_axis);
    visit("max_gathered", config.max_gathered);
    visit("early_loads", config.early_loads);
  }
  if (is(Kind::chain)) {
    visit("row_warps", config.chain.row_warps);
    visit("column_warps", config.chain.column_warps);
    visit("step", config.chain.step);
    visit("step_stages", config.chain.stages);
    visit("by_warpgroups", config.chain.warpgroups);
  }
  if (!is(Kind::matmul)) return;
  MatmulConfig& matmul = config.matmul;
  for (int side = 0; side < 2; ++side) {
    const std::string prefix = side == 0 ? "left_" : "right_";
    visit(prefix + "type", matmul.operands[side].type);
    visit(prefix + "along_k", matmul.operands[side].along_k);
    visit(prefix + "vector", matmul.operands[side].vector);
    visit(prefix + "async", matmul.operands[side].async);
    visit(prefix + "multicast", matmul.operands[side].multicast);
    visit(prefix + "lines", matmul.tile[side]);
    visit(prefix + "warps", matmul.warps[side]);
  }
  visit("k_warps", matmul.k_warps);
  visit("k_step", matmul.k_step);
  visit("stages", matmul.stages);
  visit("band", matmul.band);
  visit("result_in_registers", matmul.result_in_registers);
  visit("warpgroups", matmul.warpgroups);
}

Json spelt(Kind kind) { return kKindNames[static_cast<int>(kind)]; }
Json spelt(DType type) { return dtype_name(type); }
Json spelt(Json value) { return value; }

// Each gives false if the value is not one for the field.
bool read(const Json& json, bool& field) { return json.as<bool>() != nullptr && (field = *json.as<bool>(), true); }

bool read(const Json& json, int& field) {
  const auto* number = json.as<std::int64_t>();
  if (number == nullptr || *number < 0 || *number > 1 << 20) return false;
  field = static_cast<int>(*number);
  return true;
}

bool read(const Json& json, Kind& field) {
  const auto* found = json.as<std::string>() ? std::ranges::find(kKindNames, *json.as<std::string>()) : nullptr;
  if (found == nullptr || found == std::end(kKindNames)) return false;
  field = static_cast<Kind>(found - kKindNames);
  return true;
}

bool read(const Json& json, DType& field) {
  const std::optional<DType> type = json.as<std::string>() ? parse_dtype(*json.as<std::string>()) : std::nullopt;
  field = type.value_or(field);
  return type.has_value();
}

}  // namespace

Json to_json(const ScheduleConfig& config) {
  Json::Object object;
  ScheduleConfig copy = config;
  for_each_field(copy, config.kind,
                 [&](std::string name, auto field) { object.emplace_back(std::move(name), spelt(field)); });
  return object;
}

Json changes_between(const ScheduleConfig& from, const ScheduleConfig& to) {
  const Json before = to_json(from), after = to_json(to);
  Json::Object changes = *after.as<Json::Object>();
  std::erase_if(changes,
                [&](const auto& field) { return to_string(*before.find(field.first)) == to_string(field.second); });
  return changes;
}

ScheduleConfig with_changes(ScheduleConfig config, const Json& changes) {
  const auto* object = changes.as<Json::Object>();
  if (object == nullptr) fail("a schedule's config must be a JSON object");
  std::vector<std::string> known;
  for_each_field(config, std::nullopt, [&](const std::string& name, auto& field) {
    const Json* value = changes.find(known.emplace_back(name));
    if (value != nullptr && !read(*value, field)) fail("{} is not a value for '{}'", to_string(*value), name);
  });
  for (const auto& [name, value] : *object) {
    if (std::ranges::find(known, name) == known.end()) fail("a schedule's config has no field '{}'", name);
  }
  return config;
}

}  // namespace frit
