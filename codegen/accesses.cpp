#include "codegen/accesses.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "support/text.h"

namespace frit {

// One instruction's elements.
struct Accesses::Piece {
  Expr offset;
  std::vector<int> points;  // for each element, the number of its point; -1 if none wants it
  std::vector<Expr> tests;

  bool needs_data() const {
    const auto has_data = [](const Expr& expr) { return (expr.tags() & kDataTag) != 0; };
    return has_data(offset) || std::any_of(tests.begin(), tests.end(), has_data);
  }
};

namespace {

Expr offset_of(const Buffer& buffer, const Point& point) {
  Expr offset = 0;
  for (std::size_t axis = 0; axis < point.index.size(); ++axis)
    offset = offset + point.index[axis] * buffer.strides[axis];
  return offset;
}

Fingerprint identity(int parameter, const Expr& offset, std::span<const Expr> tests) {
  Fingerprint print = offset.fingerprint();
  for (const Expr& test : tests) print.add(test.fingerprint());
  return print.add(parameter);
}

bool writes_nibbles(const Graph& graph) {
  return std::any_of(graph.parameters.begin(), graph.parameters.end(),
                     [](const PlanParameter& tensor) { return tensor.type == e2m1 && tensor.is_written(); });
}

std::string with_test(const std::string& test) { return test.empty() ? "" : ", " + test; }

}  // namespace

bool Footprint::is_private(int read, int written) const {
  if (!reads.contains(read)) return true;
  if (!writes.contains(written)) return false;
  const Use& in = reads.at(read);
  const Use& out = writes.at(written);
  return !out.shared && in.time < out.time &&
         std::includes(out.points.begin(), out.points.end(), in.points.begin(), in.points.end());
}

std::vector<Accesses::Piece> Accesses::plan_pieces(int parameter, std::span<const Point* const> points,
                                                   bool may_read_more) const {
  const Buffer& buffer = context_.memory.buffers[parameter];
  const PlanParameter& tensor = context_.graph.parameters[parameter];
  // Points fall into aligned vectors, by the part of their offset that is not a constant.
  std::vector<Piece> vectors;
  std::map<Fingerprint, std::size_t> known;
  for (int number = 0; number < std::ssize(points); ++number) {
    const Expr offset = offset_of(buffer, *points[number]);
    int width = std::max(1, buffer.alignment * 8 / dtype_bits(tensor.type));
    for (const Expr::Term& term : offset.terms()) width = static_cast<int>(std::gcd<std::int64_t>(width, term.weight));
    const int within = static_cast<int>(offset.offset() & (width - 1));
    Piece vector{offset - within, std::vector<int>(width, -1), points[number]->tests()};
    const auto [entry, is_new] = known.emplace(identity(parameter, vector.offset, vector.tests), vectors.size());
    if (is_new) vectors.push_back(std::move(vector));
    vectors[entry->second].points[within] = number;
  }
  std::vector<Piece> pieces;
  const std::function<void(const Piece&, std::span<const int>, int)> cut = [&](const Piece& vector,
                                                                               std::span<const int> part, int first) {
    const auto wanted = [](std::span<const int> numbers) {
      return std::ssize(numbers) - std::count(numbers.begin(), numbers.end(), -1);
    };
    const int width = static_cast<int>(part.size());
    const auto low = part.first(width / 2);
    const auto high = part.subspan(width / 2);
    if (wanted(part) == 0) return;
    // Every other element, say: the gaps are inside the row, and may be wanted next.
    const bool bridges = may_read_more && wanted(low) > 0 && wanted(high) > 0 && 2 * wanted(part) >= width &&
                         exact_div(tensor.shape.back(), width) && buffer.strides.back() == 1;
    if (wanted(part) == width || bridges)
      return pieces.push_back({vector.offset + first, {part.begin(), part.end()}, vector.tests});
    cut(vector, low, first);
    cut(vector, high, first + width / 2);
  };
  for (const Piece& vector : vectors) cut(vector, vector.points, 0);
  return pieces;
}

std::string Accesses::address(int parameter, const Piece& piece) {
  const std::string& pointer = context_.signature.pointer(parameter);
  const Expr offset = context_.graph.parameters[parameter].type == e2m1 ? floor_div(piece.offset, 2) : piece.offset;
  // Added to the pointer one by one, the constant ends up in the instruction.
  const Expr varying = offset - offset.offset();
  std::string text = varying == 0 ? pointer : fmt::format("{} + {}", pointer, context_.indices.spell(varying));
  if (offset.offset() != 0) text += fmt::format(" {} {}", offset.offset() < 0 ? '-' : '+', std::abs(offset.offset()));
  return text;
}

std::string Accesses::load_line(int parameter, const Piece& piece, const std::string& target) {
  const DType type = context_.graph.parameters[parameter].type;
  const std::string test = with_test(context_.indices.spell_all(piece.tests));
  const bool may_be_stored = type == e2m1 && piece.points.size() < kNibblesInWord && writes_nibbles(context_.graph);
  if (may_be_stored || (type == e2m1 && piece.points.size() == 1)) {
    const std::string function =
        may_be_stored ? fmt::format("load_shared_nibbles<{}>", piece.points.size()) : "load_nibble";
    const std::string offset = context_.indices.spell(piece.offset);
    return fmt::format("{}({}, {}, {}{});", function, target, context_.signature.pointer(parameter), offset, test);
  }
  const std::int64_t bytes = byte_count(type, std::ssize(piece.points));
  const bool aligned = bytes <= context_.memory.buffers[parameter].alignment;
  const std::string function = aligned ? fmt::format("load{}", bytes) : fmt::format("load_bytes<{}>", bytes);
  return fmt::format("{}({}, {}{});", function, target, address(parameter, piece), test);
}

// Each thread has places of its own in the cache, so nothing waits for anything.
std::optional<std::string> Accesses::load_from_row_cache(const Fingerprint& piece, int words,
                                                         const std::string& target) {
  const auto found = cacheable_.find(piece);
  if (!trip || found == cacheable_.end()) return std::nullopt;
  Cacheable& earlier = found->second;
  if (earlier.place.empty()) {
    const std::int64_t bytes = std::int64_t{4} * words * section_.threads;
    if (cached_bytes_ + bytes > section_.row_cache_bytes) return std::nullopt;
    const Expr own = (*trip * section_.threads + thread_digit(section_.threads - 1)) * words;
    const Indices::Scope current = std::exchange(context_.indices.scope, {});
    earlier.place = "dynamic_shared + " + context_.indices.spell(section_.row_cache_trips * (cached_bytes_ / 4) + own);
    context_.indices.scope = current;
    Writer::add(earlier.mark, fmt::format("keep_words<{}>({}, {});", words, earlier.place, earlier.words));
    cached_bytes_ += bytes;
    footprint.dynamic_shared_bytes = section_.row_cache_trips * cached_bytes_;
  }
  return fmt::format("fetch_words<{}>({}, {});", words, target, earlier.place);
}

Value Accesses::load(int parameter, std::span<const Point> points) {
  const PlanParameter& tensor = context_.graph.parameters[parameter];
  const Buffer& buffer = context_.memory.buffers[parameter];
  std::vector<Fingerprint> identities;
  std::vector<const Point*> missing;
  for (const Point& point : points) {
    identities.push_back(identity(parameter, offset_of(buffer, point), point.tests()));
    footprint.reads[parameter].points.insert(point.fingerprint());
    if (!loaded.contains(identities.back())) missing.push_back(&point);
  }
  const std::vector<Piece> pieces = plan_pieces(parameter, missing, true);
  if (!pieces.empty()) {
    footprint.reads[parameter].time = ++clock_;
    const bool needs_data = std::any_of(pieces.begin(), pieces.end(), std::mem_fn(&Piece::needs_data));
    const Variable* variable =
        context_.values.add({context_.values.fresh(tensor.name), tensor.type, Variable::Form::words});
    std::vector<std::string> lines;
    int word = 0;
    for (const Piece& piece : pieces) {
      const int bytes = static_cast<int>(byte_count(tensor.type, std::ssize(piece.points)));
      const std::string target = word == 0 ? variable->name : fmt::format("{} + {}", variable->name, word);
      const Fingerprint key = identity(parameter, piece.offset, piece.tests).add(bytes);
      const std::optional<std::string> cached = load_from_row_cache(key, (bytes + 3) / 4, target);
      lines.push_back(cached ? *cached : load_line(parameter, piece, target));
      if (trip && !needs_data) cacheable_.try_emplace(key, Cacheable{context_.writer.mark(), target});
      for (int i = 0; i < std::ssize(piece.points); ++i) {
        loaded[identity(parameter, piece.offset + i, piece.tests)] = {variable,
                                                                      word * 32 / dtype_bits(tensor.type) + i};
      }
      word += (bytes + 3) / 4;
    }
    context_.indices.add_line(needs_data, fmt::format("u32 {}[{}] = {{}};", variable->name, word));
    for (const std::string& line : lines) context_.indices.add_line(needs_data, line);
  }
  Value value;
  for (const Fingerprint& element : identities) value.push_back(loaded.at(element));
  return value;
}

std::vector<std::string> Accesses::whole_vectors(int parameter, std::span<const Point> points) {
  const std::size_t width = kVectorBytes / byte_count(context_.graph.parameters[parameter].type);
  std::vector<std::string> sources;
  for (std::size_t first = 0; first < points.size(); first += width) {
    std::vector<const Point*> vector;
    for (const Point& point : points.subspan(first, width)) vector.push_back(&point);
    const std::vector<Piece> pieces = plan_pieces(parameter, vector, false);
    if (pieces[0].points.size() != width || !std::is_sorted(pieces[0].points.begin(), pieces[0].points.end()))
      return {};
    sources.push_back(address(parameter, pieces[0]) + with_test(context_.indices.spell_all(pieces[0].tests)));
  }
  footprint.reads[parameter].points.insert(points[0].fingerprint());
  return sources;
}

void Accesses::announce(std::span<const Store> stores, std::uint32_t replicas) {
  for (const Store& store : stores) {
    Footprint::Use& use = footprint.writes[store.parameter];
    if (use.points.empty()) use.time = ++clock_;
    use.points.insert(store.point.fingerprint());
    use.shared |= replicas != 0 || store.indexed;
  }
}

void Accesses::store(std::span<const Store> stores, std::uint32_t replicas) {
  std::map<int, std::vector<const Store*>> by_parameter;
  for (const Store& store : stores) by_parameter[store.parameter].push_back(&store);
  for (const auto& [parameter, own] : by_parameter) {
    const DType type = context_.graph.parameters[parameter].type;
    std::vector<const Point*> points;
    for (const Store* store : own) points.push_back(&store->point);
    for (Piece& piece : plan_pieces(parameter, points, false)) {
      Value elements;
      for (int number : piece.points) elements.push_back(own[number]->element);
      if (replicas != 0) piece.tests.push_back(is_first_thread(replicas));
      const std::string test = with_test(context_.indices.spell_all(piece.tests));
      const std::string words = join(context_.values.words(elements));
      const int bytes = static_cast<int>(byte_count(type, std::ssize(elements)));
      if (type == e2m1 && elements.size() < kNibblesInWord) {
        context_.writer.line("store_nibbles<{}>({}, {}, {}{});", elements.size(), context_.signature.pointer(parameter),
                             context_.indices.spell(piece.offset), words, test);
      } else if (bytes > context_.memory.buffers[parameter].alignment) {
        context_.writer.line("store_bytes<{}>({}, {{{}}}{});", bytes, address(parameter, piece), words, test);
      } else {
        context_.writer.line("{}{}({}, {}{});", own[piece.points[0]]->indexed ? "scatter" : "store", bytes,
                             address(parameter, piece), words, test);
      }
    }
  }
}

}  // namespace frit
