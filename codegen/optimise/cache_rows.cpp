#include "codegen/optimise/optimise.h"
#include "compiler/schedule/layout.h"

namespace frit::kir {
namespace {

using PieceKey = std::pair<const Variable*, Fingerprint>;

PieceKey key_of(const Access& access) {
  Fingerprint print;
  for (const Term* term : {&access.offset, &access.test})
    walk(*term, [&](const Term& part) { print.add(part->expr.fingerprint()); });
  return {access.buffer, print.add(access.bits)};
}

class RowCacher {
 public:
  explicit RowCacher(Kernel& kernel) : kernel_(kernel) {}

  void visit(Block& block) {
    for (Statement& statement : block) {
      Loop* loop = statement.as<Loop>();
      if (loop != nullptr && loop->row_cache) {
        visit_row_loop(*loop, rows_[loop->counter]);
      } else if (statement.body() != nullptr) {
        visit(*statement.body());
      }
    }
  }

 private:
  // A piece that a loop has loaded. It is put in the cache only once a later loop wants it.
  struct Loaded {
    Loop* loop;
    Block::iterator after;
    const Variable* variable;
    int word;
    std::optional<Access> cached;
  };
  struct Row {
    std::map<PieceKey, Loaded> loaded;
    std::int64_t bytes_per_trip = 0;
  };

  void visit_row_loop(Loop& loop, Row& row) {
    for (auto statement = loop.body.begin(); statement != loop.body.end(); ++statement) {
      Load* load = statement->as<Load>();
      if (load == nullptr || !load->may_hoist) continue;
      for (Load::Piece& piece : load->pieces) {
        Loaded& first =
            row.loaded.try_emplace(key_of(piece.access), Loaded{&loop, statement, load->variable, piece.word})
                .first->second;
        if (first.loop == &loop) continue;
        if (!first.cached) keep(first, (piece.access.bits + 7) / 8, *loop.row_cache, row);
        piece.access = first.cached.value_or(piece.access);
      }
    }
  }

  void keep(Loaded& piece, int piece_bytes, const Loop::RowCache& cache, Row& row) {
    const std::int64_t bytes = std::int64_t{piece_bytes} * kernel_.threads;
    if (row.bytes_per_trip + bytes > cache.bytes_per_trip) return;
    const Expr place_in_trip = row.bytes_per_trip + thread_field(kernel_.threads - 1) * piece_bytes;
    piece.cached = {kernel_.dynamic_shared, index(cache.counter * cache.bytes_per_trip + place_in_trip),
                    8 * piece_bytes};
    Store store{*piece.cached};
    for (int i = 0; 4 * i < piece_bytes; ++i) store.words.push_back(word(piece.variable, number(piece.word + i)));
    // After any stores that earlier pieces of the load have gained, so that they keep their order.
    auto place = std::next(piece.after);
    while (place != piece.loop->body.end() && place->as<Store>() != nullptr &&
           place->as<Store>()->access.buffer->is_shared())
      ++place;
    piece.loop->body.insert(place, std::move(store));
    row.bytes_per_trip += bytes;
    kernel_.dynamic_shared_bytes = maximum(kernel_.dynamic_shared_bytes, cache.trips * cache.bytes_per_trip);
  }

  Kernel& kernel_;
  std::map<const Variable*, Row> rows_;  // by counter
};

}  // namespace

void cache_rows(Kernel& kernel) { RowCacher(kernel).visit(kernel.body); }

}  // namespace frit::kir
