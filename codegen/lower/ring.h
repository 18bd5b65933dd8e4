#pragma once

#include "codegen/lower/elemental_emitter.h"

namespace frit {

inline constexpr int kDescriptorUnit = 16;  // bytes

// Stages in shared memory, which a producer warpgroup fills and the consumers give back. Each has a barrier that says
// it is full, and one that says it is empty. Every thread keeps its own place in the ring. Addresses are in shared
// memory.
class Ring {
 public:
  struct Shape {
    int stages;
    int first_byte = 0;  // of the first stage
    int stage_bytes;
    int consumer_threads;
    int arrivals;  // that make a stage full
    int cluster = 1;
    int earlier_rings = 0;  // that have other parts of the same stages
  };

  Ring(LowerContext& context, const Shape& shape);

  // A producer that `gathers` works addresses out, and so keeps more registers.
  void split_roles(ElementalEmitter& emitter, bool gathers, const std::function<void()>& produce,
                   const std::function<void()>& consume);

  const kir::Term& warp() const { return warp_; }
  kir::Term is_first_producer() const;
  const kir::Term& start() const { return start_; }
  kir::Term as_offset(const kir::Term& address) const;  // in dynamic shared memory

  // Of the stage at hand.
  const kir::Term& number() const { return number_; }
  kir::Term stage() const;
  kir::Term full() const;
  kir::Term empty() const;
  void wait_until_empty();
  void wait_until_full(bool after_thread_copies);
  void next_stage();

  // Nothing happens for a barrier of 0.
  void give_back(const kir::Term& barrier);

 private:
  LowerContext& context_;
  Shape shape_;
  kir::Term start_;
  kir::Term warp_;
  kir::Term number_;
  kir::Term phase_;  // the parity of the turns round the ring
};

}  // namespace frit
