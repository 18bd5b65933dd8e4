#include "codegen/lower/pieces.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace frit {
namespace {

std::int64_t count_wanted(std::span<const int> members) {
  return std::ssize(members) - std::ranges::count(members, -1);
}

void cut(const Piece& vector, int first, int width, const std::function<bool(int)>& may_bridge,
         std::vector<Piece>& pieces) {
  const auto part = std::span(vector.members).subspan(first, width);
  const std::int64_t wanted = count_wanted(part);
  if (wanted == 0) return;
  const bool spans_halves = count_wanted(part.first(width / 2)) > 0 && count_wanted(part.subspan(width / 2)) > 0;
  if (wanted == width || (may_bridge && spans_halves && 4 * wanted >= width && may_bridge(width)))
    return pieces.push_back({{vector.first.offset + first, vector.first.tests}, {part.begin(), part.end()}});
  cut(vector, first, width / 2, may_bridge, pieces);
  cut(vector, first + width / 2, width / 2, may_bridge, pieces);
}

}  // namespace

Fingerprint Location::fingerprint() const {
  Fingerprint print = offset.fingerprint();
  for (const Expr& test : tests) print.add(test.fingerprint());
  return print;
}

std::vector<Piece> plan_pieces(std::span<const Location> locations, int widest,
                               const std::function<bool(int)>& may_bridge) {
  // Locations fall into aligned vectors, by the part of their offset that is not a constant.
  std::vector<Piece> vectors;
  std::map<Fingerprint, std::size_t> known;
  for (int number = 0; number < std::ssize(locations); ++number) {
    const auto& [offset, tests] = locations[number];
    int width = widest;
    for (const Expr::Term& term : offset.terms()) width = static_cast<int>(std::gcd<std::int64_t>(width, term.weight));
    const int within = static_cast<int>(offset.offset() & (width - 1));
    Location first{offset - within, tests};
    const auto [entry, is_new] = known.emplace(first.fingerprint(), vectors.size());
    if (is_new) vectors.push_back({std::move(first), std::vector<int>(width, -1)});
    vectors[entry->second].members[within] = number;
  }
  std::vector<Piece> pieces;
  for (const Piece& vector : vectors) cut(vector, 0, static_cast<int>(vector.members.size()), may_bridge, pieces);
  return pieces;
}

}  // namespace frit
