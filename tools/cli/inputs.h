#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/io/tensor.h"
#include "frontend/frontend.h"

namespace frit::cli {

// One named value of --in.
struct Input {
  ArgumentSpec spec;               // a known size is an example, as in any call with real tensors
  std::optional<HostTensor> data;  // of a literal or a file
  std::string file;                // if the data is from one

  // The tensor's shape. An input error if a size is `?` or a name.
  std::vector<std::int64_t> shape() const;
  // Its data, or for a bare shape, random data that depends only on the name, type and shape.
  HostTensor tensor() const;
};

// The words of --in. A bare file supplies those of `input_names` that it holds and no NAME=VALUE word gives.
std::vector<Input> parse_inputs(std::span<const std::string> words, std::span<const std::string> input_names);

}  // namespace frit::cli
