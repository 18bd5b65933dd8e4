#pragma once

#include "codegen/lower/points.h"
#include "codegen/lower/shared_memory.h"

namespace frit {

// The result of a stage, which the threads of a block hold between them in the stage's result layout. This is where one
// layout is converted to another. A thread that asks for points gets its own registers if it holds those; else
// shuffles, if its warp does; else loads from shared memory, which is always right.
class DistributedValue {
 public:
  // The copy to shared memory, if one is ever needed, goes where the context is now. It is in dynamic shared memory
  // if `dynamic_offset` is given, and then the points must be padded, so that all of it is written.
  DistributedValue(LowerContext& context, const Schedule& schedule, const Stage& stage, std::vector<Point> points,
                   Value value, std::optional<std::int64_t> dynamic_offset = {});

  // For a result that is never in registers as a whole. The elements are added with publish(), and a barrier must
  // follow.
  static DistributedValue in_shared(LowerContext& context, const Schedule& schedule, const Stage& stage);
  // For a result that the stage has left in its scratch.
  static DistributedValue in_scratch(LowerContext& context, const Schedule& schedule, const Stage& stage);
  void publish(const Point& point, Element element) { store_shared({&point, 1}, {&element, 1}); }

  Value get(std::span<const Point> points);

 private:
  std::vector<Expr> positions(const Point& point) const {
    return positions_of(point, stage_.result, stage_.node->shape);
  }
  // Of a matmul whose warps share K: each has only a part of each sum.
  std::uint32_t unsummed_bits() const { return is_matmul(stage_.node) ? stage_.combined_bits : 0; }

  std::optional<Value> from_registers(std::span<const Point> points);
  std::optional<std::vector<Choice>> find_own(const Point& point, std::size_t most_choices) const;
  std::optional<Value> from_lanes(std::span<const Point> points);
  Value from_shared(std::span<const Point> points);
  void declare_shared();
  void store_shared(std::span<const Point> points, std::span<const Element> elements);

  LowerContext& context_;
  const Schedule& schedule_;
  const Stage& stage_;
  std::vector<Point> points_;
  Value value_;
  std::optional<std::int64_t> dynamic_offset_;
  LowerContext::Mark mark_;
  std::optional<SharedArray> shared_;
};

}  // namespace frit
