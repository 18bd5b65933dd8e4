#pragma once

#include <memory>
#include <string>
#include <vector>

#include "api/prepared.h"
#include "runtime/bundle_file.h"

namespace frit {

struct BundledPlan {
  const BundleEntry* entry;
  int capability;
  bool may_overlap;  // the caller allows dependent launch, and calls constant all that the entry does
};

// The entries for this program and its options that the GPU can run, the nearest architecture first. If there are
// none, `notes` gets a line that says what the bundles lack.
std::vector<BundledPlan> search_bundles(const Source& source, const Gpu& gpu, std::string& notes);

std::unique_ptr<Prepared> prepare_bundled(const BundledPlan& bundled, Gpu& gpu);

// Why the entry is not what compile() asks for; empty if it is.
std::string signature_difference(const BundleEntry& entry, std::span<const ArgumentSpec> signature,
                                 const Options& options);

// Adds a line on an entry that did not serve, unless there are plenty already.
void add_note(std::string& notes, const BundleEntry& entry, std::string_view reason);

}  // namespace frit
