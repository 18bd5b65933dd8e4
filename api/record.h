#pragma once

#include <span>

#include "api/prepared.h"
#include "runtime/bundle_file.h"

// Each adds a kernel to the manifest that FRIT_RECORD names, unless there is none or it has the kernel.
namespace frit {

void record_compile(const Source& source, std::span<const ArgumentSpec> signature, const Plan& plan);

// The signature written covers every call that the plan accepts, since those calls are never seen here.
void record_call(const Source& source, std::span<const ArgumentSpec> signature, const Plan& plan);

void record_bundled(const Source& source, const BundleEntry& entry);

}  // namespace frit
