#pragma once

#include "codegen/kernel_ir.h"

namespace frit {

// One translation unit with no #include: the device functions that the kernels use, and then the kernels.
std::string print_cuda(std::span<const kir::Kernel> kernels, std::span<const std::string> compiler_options);

}  // namespace frit
