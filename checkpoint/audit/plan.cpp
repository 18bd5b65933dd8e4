#include "checkpoint/audit/plan.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "checkpoint/audit/linear_layers.h"
#include "checkpoint/audit/loaders.h"
#include "checkpoint/audit/roles.h"
#include "support/error.h"

namespace frit::audit {
namespace {

class Planner {
 public:
  Planner(const Checkpoint& checkpoint, DType to, const ConvertOptions& options, Destination destination)
      : checkpoint_(checkpoint), keep_(options.keep), destination_(destination), scales_(checkpoint) {
    plan_.to = to;
    plan_.recipe = recipe_for(options.scaling, to);
    plan_.rounding = {options.saturate || is_scaled() ? Overflow::saturate : Overflow::by_type,
                      underflow_named(options.underflow)};
    for (const std::string& pattern : keep_) {
      const auto is_match = [&](const StoredTensor& stored) { return matches(pattern, stored.name); };
      if (std::none_of(checkpoint.tensors.begin(), checkpoint.tensors.end(), is_match)) {
        fail("no tensor of {} matches '{}'; a pattern must cover a whole name, and * stands for any text",
             checkpoint.name, pattern);
      }
    }
    if (destination == Destination::file) return;
    check_loadable(to, plan_.recipe);
    if (!is_scaled()) return;
    linear_layers_.emplace(checkpoint);
    plan_.layout = choose_layout();
  }

  Plan plan() && {
    std::set<const StoredTensor*> applied;
    for (const StoredTensor& stored : checkpoint_.tensors) {
      Job& job = plan_.jobs.emplace_back(Job{&stored});
      if (is_scaled() || dtype_bits(plan_.to) != 16 || keeping_pattern(stored)) continue;
      job.scaled = scales_.scaled(stored);
      if (job.scaled) applied.insert(job.scaled->parts.begin(), job.scaled->parts.end());
    }
    std::erase_if(plan_.jobs, [&](const Job& job) { return applied.contains(job.source); });
    for (Job& job : plan_.jobs) choose_action(job);
    return std::move(plan_);
  }

 private:
  bool is_scaled() const { return plan_.recipe.scaling != Scaling::none; }

  const std::string* keeping_pattern(const StoredTensor& stored) const {
    const auto found = std::find_if(keep_.begin(), keep_.end(), [&](auto& text) { return matches(text, stored.name); });
    return found == keep_.end() ? nullptr : &*found;
  }

  // Loaders of fine-grained fp8 disagree about a tile that is cut short. Those of compressed-tensors pad it.
  Layout choose_layout() const {
    if (plan_.recipe.scaling != Scaling::tile) return Layout::compressed_tensors;
    for (const StoredTensor& stored : checkpoint_.tensors) {
      if (keeping_pattern(stored) || !linear_layers_->reason_to_keep(stored).empty()) continue;
      if (!plan_.recipe.divides(stored.tensor.shape[0], stored.tensor.shape[1])) return Layout::compressed_tensors;
    }
    return Layout::fine_grained_fp8;
  }

  void choose_action(Job& job) {
    if (job.scaled) {
      job.action = Job::Action::widen;
      ++plan_.conversion.widened;
    } else if (!is_float(job.source->tensor.type)) {
      job.action = Job::Action::copy;
    } else if (const std::string reason = reason_to_keep(*job.source); reason.empty()) {
      job.action = Job::Action::narrow;
      ++plan_.conversion.narrowed;
    } else {
      plan_.conversion.kept[job.source->name] = reason;
    }
  }

  // Empty if a float tensor is to be narrowed.
  std::string reason_to_keep(const StoredTensor& stored) const {
    const auto& [type, shape, bytes] = stored.tensor;
    const Recipe& recipe = plan_.recipe;
    if (const std::string* pattern = keeping_pattern(stored)) return fmt::format("it matches '{}'", *pattern);
    if (type == plan_.to || dtype_bits(type) < 16) return "it is narrow already";
    if (scales_.is_scale(stored.name)) return "it is the scale of a narrow tensor";
    if (plan_.to == e2m1 && (shape.empty() || shape.back() % 2 != 0)) return "its rows would not fill whole bytes";
    if (destination_ == Destination::model_folder && is_computed_table(stored.tensor)) return kTableReason;
    if (!is_scaled()) return "";
    if (shape.size() < 2 || bytes.view.empty()) return "only matrices are scaled";
    if (linear_layers_) {
      if (std::string reason = linear_layers_->reason_to_keep(stored); !reason.empty()) return reason;
    }
    const bool pads_tiles = recipe.scaling == Scaling::tile && plan_.layout == Layout::compressed_tensors;
    if (!pads_tiles && !recipe.divides(shape.end()[-2], shape.back())) {
      return fmt::format("it does not divide into blocks of {} x {}", recipe.rows, recipe.columns);
    }
    const std::int64_t bits_saved = shape.back() * (dtype_bits(type) - dtype_bits(plan_.to));
    if (recipe.scaling == Scaling::token && bits_saved <= dtype_bits(recipe.scale_type)) {
      return "a scale for each row would take more room than it saves";
    }
    return "";
  }

  const Checkpoint& checkpoint_;
  const std::vector<std::string>& keep_;
  Destination destination_;
  StoredScales scales_;
  std::optional<LinearLayers> linear_layers_;  // if only those may be scaled
  Plan plan_;
};

}  // namespace

Plan plan_conversion(const Checkpoint& checkpoint, DType to, const ConvertOptions& options, Destination destination) {
  return Planner(checkpoint, to, options, destination).plan();
}

bool matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

}  // namespace frit::audit
