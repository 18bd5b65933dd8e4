#include "codegen/lower/global_memory.h"

#include <fmt/core.h>

#include <algorithm>

namespace frit {
namespace {

using kir::Access;
using kir::Variable;

bool writes_nibbles(const Graph& graph) {
  return std::ranges::any_of(graph.parameters,
                             [](const PlanParameter& tensor) { return tensor.type == e2m1 && tensor.is_written(); });
}

Access in_nibbles(Access access, const Piece& piece, Access::Kind kind) {
  access.offset = kir::index(piece.first.offset);
  access.kind = kind;
  return access;
}

}  // namespace

Location GlobalMemory::Array::locate(const Point& point) const {
  Expr offset = 0;
  for (std::size_t axis = 0; axis < point.index.size(); ++axis)
    offset = offset + point.index[axis] * buffer.strides[axis];
  return {offset, point.tests()};
}

Access GlobalMemory::Array::access(const Piece& piece) const {
  const int bits = dtype_bits(variable->type) * static_cast<int>(piece.members.size());
  const Expr offset = variable->type == e2m1 ? floor_div(piece.first.offset, 2) : piece.first.offset;
  return {variable, kir::index(offset), bits, kir::all_of(piece.first.tests),
          bits > 8 * buffer.alignment ? Access::Kind::bytewise : Access::Kind::aligned};
}

GlobalMemory::Array GlobalMemory::tensor(int parameter) {
  const PlanParameter& tensor = context_.graph.parameters[parameter];
  const Buffer& buffer = context_.memory.buffers[parameter];
  return {context_.kernel.symbols.tensor(parameter, tensor, buffer.address), buffer, tensor.shape};
}

const GlobalMemory::Array& GlobalMemory::table(const Node* node) {
  const auto [entry, is_new] = tables_.try_emplace(node);
  if (!is_new) return entry->second;
  const std::size_t per_byte = node->type == e2m1 ? 2 : 1;
  std::vector<Bits> elements((node->elements.size() + per_byte - 1) / per_byte);
  for (std::size_t i = 0; i < node->elements.size(); ++i)
    elements[i / per_byte] |= node->elements[i] << 4 * (i % per_byte);
  kir::Symbols& symbols = context_.kernel.symbols;
  const Variable* variable = symbols.add({.kind = Variable::Kind::table,
                                          .type = node->type,
                                          .name = symbols.fresh(context_.kernel.name + "_table"),
                                          .elements = std::move(elements)});
  return entry->second = {variable, {0, dense_strides(node->shape), kVectorBytes}, node->shape};
}

Value GlobalMemory::load(const Node* source, std::span<const Point> points) {
  const bool is_input = source->op == Op::input;
  const Array array = is_input ? tensor(source->parameter) : table(source);
  const int bits = dtype_bits(source->type);
  std::vector<Fingerprint> wanted;
  std::vector<Location> missing;
  for (const Point& point : points) {
    Location location = array.locate(point);
    if (loaded.find({source->id, wanted.emplace_back(location.fingerprint())}) == nullptr)
      missing.push_back(std::move(location));
    if (is_input) footprint.reads[source->parameter].points.insert(point.fingerprint());
  }
  // In every other element of a row, say, the gaps are within the tensor, and may be wanted next.
  const std::vector<Piece> pieces = plan_pieces(missing, array.widest(), [&](int width) {
    const bool is_one_line =
        array.buffer.strides == dense_strides(array.shape) && exact_div(product(array.shape), width);
    return is_one_line || (exact_div(array.shape.back(), width) && array.buffer.strides.back() == 1);
  });
  if (!pieces.empty()) {
    if (is_input) footprint.reads[source->parameter].time = ++clock_;
    kir::Load load{.may_hoist = true};
    int words = 0;
    for (const Piece& piece : pieces) {
      Access access = array.access(piece);
      if (source->type == e2m1 && piece.members.size() < kNibblesInWord && is_input && writes_nibbles(context_.graph)) {
        access = in_nibbles(access, piece, Access::Kind::contended_nibbles);
      } else if (access.bits < 8) {
        access = in_nibbles(access, piece, Access::Kind::nibbles);
      }
      load.pieces.push_back({access, words});
      words += (access.bits + 31) / 32;
    }
    const std::string& name =
        is_input ? context_.graph.parameters[source->parameter].name : context_.graph.name(source);
    load.variable = Values(context_).make(Variable::Kind::words, name, source->type, words);
    for (std::size_t p = 0; p < pieces.size(); ++p) {
      for (int i = 0; i < std::ssize(pieces[p].members); ++i) {
        loaded.add({source->id, Location{pieces[p].first.offset + i, pieces[p].first.tests}.fingerprint()},
                   {load.variable, load.pieces[p].word * 32 / bits + i});
      }
    }
    context_.add(std::move(load));
  }
  Value value;
  for (const Fingerprint& element : wanted) value.push_back(*loaded.find({source->id, element}));
  return value;
}

std::vector<Access> GlobalMemory::whole_vectors(const Node* input, std::span<const Point> points) {
  const Array array = tensor(input->parameter);
  const std::size_t width = kVectorBytes / byte_count(input->type);
  std::vector<Access> accesses;
  for (std::size_t first = 0; first < points.size(); first += width) {
    std::vector<Location> vector;
    for (const Point& point : points.subspan(first, width)) vector.push_back(array.locate(point));
    const Piece piece = plan_pieces(vector, array.widest())[0];
    if (piece.members.size() != width || !std::ranges::is_sorted(piece.members)) return {};
    accesses.push_back(array.access(piece));
  }
  footprint.reads[input->parameter].points.insert(points[0].fingerprint());
  return accesses;
}

void GlobalMemory::announce(std::span<const Store> stores, std::uint32_t replicas) {
  for (const Store& store : stores) {
    kir::Footprint::Use& use = footprint.writes[store.parameter];
    if (use.points.empty()) use.time = ++clock_;
    use.points.insert(store.point.fingerprint());
    use.shared |= replicas != 0 || store.indexed || store.replicated;
  }
}

void GlobalMemory::combine_atomically(int parameter, const Element& element, const kir::Term& combine,
                                      const Expr& test) {
  footprint.writes[parameter] = {.time = ++clock_, .shared = true};
  const Variable* to = tensor(parameter).variable;
  context_.nest(kir::If{kir::all_of({&test, 1})}, [&] {
    context_.add(kir::Call{kir::call(fmt::format("combine_atomically<u{}>", dtype_bits(to->type)),
                                     {kir::address(to, kir::number(0)), element.term(), combine})});
  });
}

void GlobalMemory::store(std::span<const Store> stores, std::uint32_t replicas) {
  std::map<int, std::vector<const Store*>> by_parameter;
  for (const Store& store : stores) by_parameter[store.parameter].push_back(&store);
  for (const auto& [parameter, own] : by_parameter) {
    const Array array = tensor(parameter);
    std::vector<Location> locations;
    for (const Store* store : own) locations.push_back(array.locate(store->point));
    for (Piece& piece : plan_pieces(locations, array.widest())) {
      Value elements;
      for (int number : piece.members) elements.push_back(own[number]->element);
      if (replicas != 0) piece.first.tests.push_back(is_first_thread(replicas));
      Access access = array.access(piece);
      if (array.variable->type == e2m1 && elements.size() < kNibblesInWord) {
        access = in_nibbles(access, piece, Access::Kind::nibbles);
      } else if (access.kind == Access::Kind::aligned && own[piece.members[0]]->indexed) {
        access.kind = Access::Kind::relaxed;
      }
      context_.add(kir::Store{access, words_of(elements)});
    }
  }
}

}  // namespace frit
