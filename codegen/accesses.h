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
  Expr dynamic_shared_bytes;

  // Whether each thread reads of `read` only what it writes of `written`, before it does.
  bool is_private(int read, int written) const;
};

// Loads and stores, in the widest pieces that alignment allows.
class Accesses {
 public:
  Accesses(KernelContext& context, const Section& section) : context_(context), section_(section) {}

  // A point whose conditions fail gives zero bits.
  Value load(int parameter, std::span<const Point> points);

  // For each 16 bytes of the points, the address and then any test, as arguments. Empty unless all are aligned vectors.
  std::vector<std::string> whole_vectors(int parameter, std::span<const Point> points);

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
  std::optional<Expr> trip;               // inside a loop over the row, its counter

 private:
  struct Piece;
  std::vector<Piece> plan_pieces(int parameter, std::span<const Point* const> points, bool may_read_more) const;
  std::string address(int parameter, const Piece& piece);
  std::string load_line(int parameter, const Piece& piece, const std::string& target);
  std::optional<std::string> load_from_row_cache(const Fingerprint& piece, int words, const std::string& target);

  // A piece that a loop over the row loaded. It is put in the row cache only once a later loop wants it.
  struct Cacheable {
    Writer::Mark mark;  // in that loop, after the load
    std::string words;
    std::string place;
  };

  KernelContext& context_;
  const Section& section_;
  std::map<Fingerprint, Cacheable> cacheable_;
  std::int64_t cached_bytes_ = 0;  // for each trip
  int clock_ = 0;
};

}  // namespace frit
