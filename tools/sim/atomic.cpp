#include "tools/sim/atomic.h"

#include <cstring>

#include "tools/sim/machine.h"

namespace frit::sim {
namespace {

uint64_t updated(const Instruction& in, uint64_t old, uint64_t b, uint64_t c) {
  const Type& type = in.type;
  if (type.is_float()) {
    uint64_t packed = 0;
    for (int i = 0; i < type.count; ++i) {
      const double x = float_operand(in, type.element(old, i));
      const double y = float_operand(in, type.element(b, i));
      packed |= float_result(in, in.mode == kAtomicAdd ? x + y : float_extreme(x, y, in.mode == kAtomicMax, false))
                << (i * type.bits);
    }
    return packed;
  }
  switch (in.mode) {
    case kAtomicAdd: return old + b;
    case kAtomicMin: return type.less(old, b) ? old : b;
    case kAtomicMax: return type.less(old, b) ? b : old;
    case kAtomicAnd: return old & b;
    case kAtomicOr: return old | b;
    case kAtomicXor: return old ^ b;
    case kAtomicIncrement: return type.less(old, b) ? old + 1 : 0;
    case kAtomicDecrement: return old == 0 || type.less(b, old) ? b : old - 1;
    case kAtomicExchange: return b;
    default: return type.extend(old) == type.extend(b) ? c : old;
  }
}

}  // namespace

int take_atomic_operation(Statement& s) {
  return s.take_one({".add", ".min", ".max", ".and", ".or", ".xor", ".inc", ".dec", ".exch", ".cas"});
}

uint64_t update(const Instruction& in, uint8_t* element, uint64_t b, uint64_t c) {
  uint64_t old = 0;
  std::memcpy(&old, element, in.type.bytes());
  const uint64_t value = updated(in, old, b, c);
  std::memcpy(element, &value, in.type.bytes());
  return old;
}

}  // namespace frit::sim
