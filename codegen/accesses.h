#pragma once

#include <map>
#include <set>

#include "codegen/context.h"

namespace frit {

// Which elements of each tensor a section's threads touch, to tell whether it may work in place.
struct Footprint {
  struct Use {
    std::set<Fingerprint> points;
    int time = 0;         // of the last read, or the first write
    bool shared = false;  // of a write: other threads work out the same elements
  };
  std::map<int, Use> reads;
  std::map<int, Use> writes;

  // Whether each thread reads of `read` only what it writes of `written`, before it does.
  bool is_private(int read, int written) const;
};

// Loads and stores, in the widest pieces that alignment allows.
class Accesses {
 public:
  explicit Accesses(KernelContext& context) : context_(context) {}

  // A point whose conditions fail gives zero bits.
  Value load(int parameter, std::span<const Point> points);

  struct Store {
    int parameter;
    Point point;
    Element element;
    bool indexed;  // other threads may store to the same place
  };
  // Notes stores in the footprint. Only the first of the threads that differ in `replicas` will do them.
  void announce(std::span<const Store> stores, std::uint32_t replicas);
  void store(std::span<const Store> stores, std::uint32_t replicas);

  Footprint footprint;
  std::map<Fingerprint, Element> loaded;  // in the current C++ scope

 private:
  struct Piece;
  std::vector<Piece> plan_pieces(int parameter, std::span<const Point* const> points, bool may_read_more) const;
  std::string address(int parameter, const Piece& piece);

  KernelContext& context_;
  int clock_ = 0;
};

}  // namespace frit
