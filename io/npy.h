#pragma once

#include <optional>
#include <string>

#include "io/tensor.h"

namespace frit {

// Reads a .npy file of either byte order, in C or Fortran order. Every fault is an input Error that names the file and
// the cause.
//
// The format has no names for bf16 and the narrower floats, which arrive as raw bytes or unsigned integers (e2m1 as
// one value to a byte). `declared` says what those hold.
HostTensor read_npy(const std::string& path, std::optional<DType> declared = std::nullopt);

// A type that NumPy lacks is written as the unsigned integers of its bits.
void write_npy(const std::string& path, const HostTensor& tensor);

}  // namespace frit
