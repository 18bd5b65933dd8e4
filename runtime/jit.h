#pragma once

#include <memory>
#include <string>

#include "plan/plan.h"
#include "runtime/code.h"
#include "runtime/gpu.h"
#include "runtime/nvrtc.h"

namespace frit {

// The variant's code: from memory, from the disk cache, or else from NVRTC. Null only if `may_compile` is false.
std::shared_ptr<const Code> compile_cached(const Variant& variant, const std::string& arch,
                                           const Nvrtc& nvrtc = Nvrtc::get(), bool may_compile = true);

// The compiler whose output this GPU's driver is likeliest to load.
const Nvrtc& nvrtc_for(const Gpu& gpu);

// The architecture to compile for: the GPU's own, or the nearest earlier one that the compiler knows.
std::string jit_arch(const Gpu& gpu, const Nvrtc& nvrtc);

}  // namespace frit
