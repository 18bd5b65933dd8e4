#pragma once

#include "codegen/context.h"

namespace frit {

// A value that the threads of a tile hold between them: an anchor's result, or a staged one. A thread gets an element
// from its own registers if it can, and else through shared memory.
class Held {
 public:
  // Call it where the value has just been computed: the copy to shared memory goes there, if one is ever needed.
  // `layout` has the value's own axes, and a spread for each part of them.
  Held(KernelContext& context, const Section& section, const Node* node, Layout layout);

  void keep(std::vector<Point> points, Value value);
  // Writes one element straight to shared memory. finish() must follow.
  void publish(const Point& point, const std::string& element);
  void finish();

  Value get(std::span<const Point> points);

 private:
  std::optional<std::vector<Choice>> from_registers(const Point& point, std::size_t most_choices);
  Expr address(const Point& point) const;
  std::string store_line(const Point& point, const std::string& element);
  void declare();
  void copy_to_shared();

  KernelContext& context_;
  const Section& section_;
  const Node* node_;
  Layout layout_;
  std::vector<Point> points_;
  Value value_;
  Writer::Mark mark_;
  std::string shared_;  // the array, once there is one
};

}  // namespace frit
