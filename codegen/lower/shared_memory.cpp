#include "codegen/lower/shared_memory.h"

namespace frit {
namespace {

using namespace kir;

std::vector<Location> in_cells(std::span<const Location> locations, int cell_bytes) {
  std::vector<Location> cells;
  cells.reserve(locations.size());
  for (const auto& [offset, tests] : locations) cells.push_back({*exact_div(offset, cell_bytes), tests});
  return cells;
}

Access access_to(const SharedArray& array, const Piece& piece) {
  return {array.buffer, array.offset(piece.first.offset * array.cell_bytes),
          8 * array.cell_bytes * static_cast<int>(piece.members.size()), all_of(piece.first.tests)};
}

}  // namespace

// What all threads have in common is added up first, so that it can stay in a uniform register.
Term SharedArray::offset(const Expr& bytes) const {
  return start ? infix(index(bytes - bytes.offset()), "+", scaled(start, 1, bytes.offset())) : index(bytes);
}

Value SharedArray::load(LowerContext& context, std::string_view name, std::span<const Location> locations,
                        bool exact) const {
  const std::vector<Location> cells = in_cells(locations, cell_bytes);
  Load load;
  std::map<Fingerprint, int> positions;
  int words = 0;
  for (const Piece& piece : plan_pieces(cells, kVectorBytes / cell_bytes)) {
    Access access = access_to(*this, piece);
    if (exact) access.kind = Access::Kind::exact;
    for (int i = 0; i < std::ssize(piece.members); ++i)
      positions[cells[piece.members[i]].fingerprint()] = (32 * words + 8 * cell_bytes * i) / dtype_bits(type);
    load.pieces.push_back({access, words});
    words += access.bits / 32;
  }
  load.variable = Values(context).make(Variable::Kind::words, name, type, words);
  Value value;
  for (const Location& cell : cells) value.push_back({load.variable, positions.at(cell.fingerprint())});
  context.add(std::move(load));
  return value;
}

void SharedArray::store(LowerContext& context, std::span<const Location> locations,
                        std::span<const Element> elements) const {
  for (const Piece& piece : plan_pieces(in_cells(locations, cell_bytes), kVectorBytes / cell_bytes)) {
    Value members;
    for (int number : piece.members) members.push_back(elements[number]);
    Store store{access_to(*this, piece)};
    if (8 * cell_bytes == dtype_bits(type)) {
      store.words = words_of(members);
    } else {
      for (const Element& member : members) store.words.push_back(words_of({&member, 1})[0]);
    }
    context.add(std::move(store));
  }
}

}  // namespace frit
