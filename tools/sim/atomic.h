// The read-modify-write operations of atom, red and their asynchronous forms.
#pragma once

#include "tools/sim/statement.h"

namespace frit::sim {

enum AtomicOperation {
  kAtomicAdd,
  kAtomicMin,
  kAtomicMax,
  kAtomicAnd,
  kAtomicOr,
  kAtomicXor,
  kAtomicIncrement,
  kAtomicDecrement,
  kAtomicExchange,
  kAtomicCompareAndSwap,
};

int take_atomic_operation(Statement& s);

// Applies the operation `in.mode` to one element of `in.type`, and returns its old value.
uint64_t update(const Instruction& in, uint8_t* element, uint64_t b, uint64_t c = 0);

}  // namespace frit::sim
