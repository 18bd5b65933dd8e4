#pragma once

#include <optional>
#include <string>

#include "checkpoint/io/tensor.h"

namespace frit {

enum class ElementOrder {
  row_major,
  any,  // a file in Fortran order may give its transpose, which needs no copy
};

// Reads a .npy file of either byte order, in C or Fortran order. Every fault is an input Error that names the file and
// the cause.
//
// The format has no names for bf16 and the narrower floats, which arrive as raw bytes or unsigned integers (e2m1 as
// one value to a byte). `declared` says what those hold.
HostTensor read_npy(const std::string& path, std::optional<DType> declared = std::nullopt,
                    ElementOrder order = ElementOrder::row_major);

struct NpyName {
  std::string path;
  std::optional<DType> declared;
};

// Nothing unless the text is PATH.npy or PATH.npy:TYPE.
std::optional<NpyName> parse_npy_name(const std::string& text);

// A type that NumPy lacks is written as the unsigned integers of its bits.
void write_npy(const std::string& path, const HostTensor& tensor);

}  // namespace frit
