#pragma once

#include <functional>
#include <map>

#include "codegen/kernel_ir.h"

// Counts what one block of a kernel does, by working out the indices of all its threads. Data is not followed: an index
// that comes from a tensor is taken to be scattered, and both sides of a choice count.
namespace frit {

// A constant for each size, stride, address and scalar of a launch.
using LaunchValues = std::function<Expr(const Expr& leaf)>;

struct BlockWork {
  struct Bytes {
    double wanted = 0;   // by the threads
    double touched = 0;  // in sectors, each time that a warp touches one
    double fresh = 0;    // in sectors that neither this block nor the one before has touched
    double again = 0;    // in sectors that an earlier loop of this block has
  };

  std::map<int, Bytes> loaded;  // by parameter
  std::map<int, Bytes> stored;
  double instructions = 0;  // these two count warps
  double shared_passes = 0;
  double tensor_flop = 0;
  bool multiplies = false;  // its loads are then a pipeline, of tiles that other blocks share
  double round_trips = 0;   // how often it waits for device memory
  int registers = 0;        // a guess, for a thread
  int shared_bytes = 0;     // static
};

// The kernel's indices must still be symbolic.
BlockWork count_block_work(const kir::Kernel& kernel, std::int64_t block, const LaunchValues& values);

}  // namespace frit
