#include "frit/bundle.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "api/access.h"
#include "api/bundle_search.h"
#include "api/signature.h"
#include "checkpoint/io/file.h"
#include "runtime/counters.h"
#include "support/error.h"
#include "support/text.h"

namespace frit {

struct Bundle::Impl {
  std::vector<BundleEntry> entries;
  // By the text as this release normalises it, so that the way of normalising is no part of the format.
  std::multimap<std::string, const BundleEntry*> by_program;
};

namespace {

constexpr std::ptrdiff_t kMaxNotes = 8;

std::vector<ArgumentSpec> signature_of(const BundleEntry& entry) {
  std::vector<NamedType> types(entry.signature.size());
  std::transform(entry.signature.begin(), entry.signature.end(), types.begin(), split_named_type);
  return parse_signature(types);
}

Bundle open_bundle(std::string_view bytes, std::string_view origin) {
  auto impl = std::make_shared<Access::BundleImpl>();
  try {
    impl->entries = decode_bundle(bytes);
    std::map<std::string_view, std::string> normalised;
    for (const BundleEntry& entry : impl->entries) {
      // Each of these throws now what would otherwise be met at a launch.
      parse_target(entry.plan.arch);
      signature_of(entry);
      const FlatPlan checked(entry.plan);
      const auto [known, is_new] = normalised.try_emplace(entry.program);
      if (is_new) known->second = normalised_text(*parse_stored_program(entry.program));
      impl->by_program.emplace(known->second, &entry);
    }
  } catch (const Error& error) {
    fail("cannot use {}: {}", origin, error.what());
  }
  return Access::make(std::move(impl));
}

// An `a` target runs on one chip, an `f` target on its family, and any other on every later chip, if only as PTX.
bool runs_on(const Target& target, int capability) {
  if (target.name.ends_with('a')) return capability == target.capability;
  return capability >= target.capability && (!target.name.ends_with('f') || capability / 10 == target.capability / 10);
}

bool is_disabled(const Plan& plan) {
  return std::ranges::any_of(plan.variants, &Variant::has_warpgroups) && !enabled_target(plan.arch).has_warpgroups();
}

bool may_overlap(const BundleEntry& entry, const Options& options) {
  return options.dependent_launch && std::ranges::all_of(entry.constant_inputs, [&](const std::string& name) {
           return std::ranges::count(options.constant_inputs, name) != 0;
         });
}

}  // namespace

Bundle Bundle::from_file(const std::string& path) { return open_bundle(read_file(path).view, "the bundle " + path); }

Bundle Bundle::from_memory(const void* data, std::size_t size) {
  return open_bundle({static_cast<const char*>(data), data == nullptr ? 0 : size}, "the bundle in memory");
}

std::vector<BundledPlan> search_bundles(const Source& source, const Gpu& gpu, std::string& notes) {
  const Options& options = source.options;
  if (options.bundles.empty()) return {};
  const std::string text = normalised_text(*source.parsed);
  std::vector<BundledPlan> found;
  std::set<std::string> others;
  for (const Bundle& bundle : options.bundles) {
    for (auto [item, end] = Access::impl(bundle).by_program.equal_range(text); item != end; ++item) {
      const BundleEntry& entry = *item->second;
      const Target target = parse_target(entry.plan.arch);
      if (entry.fast == options.fast && entry.batch_invariant == options.batch_invariant &&
          runs_on(target, gpu.capability()) && !is_disabled(entry.plan)) {
        found.push_back({&entry, target.capability, may_overlap(entry, options)});
      } else {
        others.insert(target.name + (entry.fast ? " with fast" : "") +
                      (entry.batch_invariant ? " with batch_invariant" : ""));
      }
    }
  }
  if (found.empty()) {
    notes += others.empty() ? "\n  no bundle has this program" : "\n  the program is bundled only for " + join(others);
  }
  // Of one architecture, an `a` or `f` target has more instructions.
  const auto rank = [](const BundledPlan& plan) {
    return std::tuple(plan.capability, plan.entry->plan.arch.size(), plan.may_overlap);
  };
  std::stable_sort(found.begin(), found.end(),
                   [&](const BundledPlan& a, const BundledPlan& b) { return rank(a) > rank(b); });
  return found;
}

std::unique_ptr<Prepared> prepare_bundled(const BundledPlan& bundled, Gpu& gpu) {
  const Plan& plan = bundled.entry->plan;
  auto prepared = std::make_unique<Prepared>(bundled.may_overlap ? plan : without_dependent_launch(plan), gpu,
                                             [code = bundled.entry->code](const Plan&, int variant) {
                                               count(&Counters::bundle_hits);
                                               return code[variant];
                                             });
  prepared->constants = constants_of(signature_of(*bundled.entry));
  return prepared;
}

std::string signature_difference(const BundleEntry& entry, std::span<const ArgumentSpec> signature,
                                 const Options& options) {
  if (entry.dense_only && !options.dense_only) return "it was built with dense_only";
  const std::vector<ArgumentSpec> bundled = signature_of(entry);
  const std::vector<PlanParameter>& parameters = entry.plan.parameters;
  const std::vector<ArgumentSpec> constants = constants_of(signature);
  if (to_string(constants) != to_string(constants_of(bundled))) return "its compile-time arguments differ";
  std::size_t matched = constants.size();
  for (int i = 0; i < std::ssize(parameters); ++i) {
    const int asked = place_of(signature, parameters, i);
    const int built = place_of(std::span(bundled), parameters, i);
    bool agrees = false;
    if (parameters[i].role != PlanParameter::Role::output) {
      agrees = asked >= 0 && built >= 0 && to_string(signature[asked]) == to_string(bundled[built]);
    } else {
      agrees = asked >= 0 ? signature[asked].is_tensor && signature[asked].type == parameters[i].type : built < 0;
    }
    if (!agrees) return fmt::format("'{}' differs", parameters[i].name);
    matched += asked >= 0 ? 1 : 0;
  }
  return matched == signature.size() ? "" : "it has other names";
}

void add_note(std::string& notes, const BundleEntry& entry, std::string_view reason) {
  const std::ptrdiff_t lines = std::count(notes.begin(), notes.end(), '\n');
  if (lines < kMaxNotes)
    notes += fmt::format("\n  not {} for {}: {}", join(entry.signature, " "), entry.plan.arch, reason);
  if (lines == kMaxNotes) notes += "\n  and others";
}

}  // namespace frit
