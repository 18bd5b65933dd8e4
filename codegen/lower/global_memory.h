#pragma once

#include "codegen/lower/pieces.h"
#include "codegen/lower/points.h"
#include "codegen/lower/values.h"
#include "codegen/scoped_map.h"

namespace frit {

// One schedule's loads and stores of tensors.
class GlobalMemory {
 public:
  explicit GlobalMemory(LowerContext& context) : context_(context) {}

  // Of an input or a table. A point whose conditions fail gives zero bits. An element is loaded once in a scope.
  Value load(const Node* source, std::span<const Point> points);

  // An access for each 16 bytes of an input's points. Empty unless all are aligned vectors.
  std::vector<kir::Access> whole_vectors(const Node* input, std::span<const Point> points);

  struct Store {
    int parameter;
    Point point;
    Element element;
    bool indexed;             // other threads may store to the same place
    bool replicated = false;  // other blocks work out the same element
  };
  // Of the threads that differ in `replicas`, only the first does the stores. They must be announced first, which notes
  // them in the footprint.
  void announce(std::span<const Store> stores, std::uint32_t replicas);
  void store(std::span<const Store> stores, std::uint32_t replicas);

  // Where `test` holds, folds the element into the parameter's only one.
  void combine_atomically(int parameter, const Element& element, const kir::Term& combine, const Expr& test);

  kir::Footprint footprint;
  ScopedMap<std::pair<int, Fingerprint>, Element> loaded;  // by node id and location

 private:
  struct Array {
    const kir::Variable* variable;
    Buffer buffer;
    Shape shape;

    int widest() const { return std::max(1, buffer.alignment * 8 / dtype_bits(variable->type)); }
    Location locate(const Point& point) const;
    kir::Access access(const Piece& piece) const;
  };

  Array tensor(int parameter);
  const Array& table(const Node* node);

  LowerContext& context_;
  std::map<const Node*, Array> tables_;
  int clock_ = 0;
};

}  // namespace frit
