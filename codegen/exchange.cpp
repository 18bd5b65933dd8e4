#include "codegen/exchange.h"

#include <algorithm>
#include <utility>

namespace frit {
namespace {

// Past this many selections, shared memory is cheaper.
constexpr std::size_t kMaxSelections = 32;

// Whether `held` is valid wherever `wanted` is.
bool covers(const Point& held, const Point& wanted) {
  return std::all_of(held.conditions.begin(), held.conditions.end(),
                     [&](const Condition& c) { return wanted.has(c.test); });
}

}  // namespace

Held::Held(KernelContext& context, const Section& section, const Node* node, Layout layout)
    : context_(context), section_(section), node_(node), layout_(std::move(layout)), mark_(context.writer.mark()) {}

void Held::keep(std::vector<Point> points, Value value) {
  points_ = std::move(points);
  value_ = std::move(value);
  mark_ = context_.writer.mark();
}

Expr Held::address(const Point& point) const {
  Expr address = point.slot;
  for (const Spread& spread : layout_) {
    if (spread.outer) continue;
    const auto& [place, extent] = spread.parts[0];
    Expr coordinate = divide_at(point, point.index[place.axis], place.stride);
    if (place.stride * extent != node_->shape[place.axis])
      coordinate = coordinate - divide_at(point, coordinate, extent) * extent;
    address = address * spread.span() + coordinate;
  }
  return address;
}

// Each element has a word to itself, so that neighbours fall in different banks.
void Held::declare() {
  std::int64_t count = slot_count(layout_);
  for (const Spread& spread : layout_) count *= spread.outer ? 1 : spread.span();
  shared_ = context_.writer.fresh("shared");
  const std::string_view type = dtype_bits(node_->type) < 32 ? "i32" : c_type(node_->type);
  Writer::add(mark_, fmt::format("__shared__ __align__(16) {} {}[{}];", type, shared_, count));
}

std::string Held::store_line(const Point& point, const std::string& element) {
  std::uint32_t replicas = section_.tile_bits;
  for (const Spread& spread : layout_) replicas &= ~spread.thread_bits;
  std::vector<Expr> tests = point.tests();
  if (replicas != 0) tests.push_back(is_first_thread(replicas));
  const std::string test = context_.indices.spell_all(tests);
  const std::string store = fmt::format("{}[{}] = {};", shared_, context_.indices.spell(address(point)), element);
  return test.empty() ? store : fmt::format("if ({}) {}", test, store);
}

void Held::publish(const Point& point, const std::string& element) {
  if (shared_.empty()) declare();
  const Indices::Scope outside = std::exchange(context_.indices.scope, {});
  context_.writer.line("{}", store_line(point, element));
  context_.indices.scope = outside;
}

void Held::finish() {
  if (!barrier(section_).empty()) context_.writer.line("{}", barrier(section_));
}

void Held::copy_to_shared() {
  declare();
  // These lines go before any name that has been given since.
  const Indices::Scope current = std::exchange(context_.indices.scope, {});
  for (std::size_t i = 0; i < points_.size(); ++i) Writer::add(mark_, store_line(points_[i], value_[i].text()));
  if (!barrier(section_).empty()) Writer::add(mark_, barrier(section_));
  context_.indices.scope = current;
}

std::optional<std::vector<Choice>> Held::from_registers(const Point& point, std::size_t most_choices) {
  for (std::size_t i = 0; i < points_.size(); ++i) {
    // A product's users share its layout, so the slot is enough, whatever reshapes have made of the index.
    const bool is_same = node_->op == Op::matmul ? points_[i].slot == point.slot
                                                 : points_[i].index == point.index && covers(points_[i], point);
    if (is_same) return std::vector<Choice>{{"", value_[i]}};
  }
  // The thread may hold a whole short axis, and only not know until it runs which element it wants.
  for (std::size_t axis = 0; axis < point.index.size(); ++axis) {
    std::vector<std::size_t> line;
    for (std::size_t i = 0; i < points_.size(); ++i) {
      std::vector<Expr> index = points_[i].index;
      if (std::exchange(index[axis], point.index[axis]).as_int() && index == point.index && covers(points_[i], point))
        line.push_back(i);
    }
    if (line.empty() || node_->shape[axis] != line.size() || line.size() > most_choices) continue;
    std::vector<Choice> choices;
    for (std::size_t i : line) {
      const std::string position = context_.indices.spell(point.index[axis]);
      choices.push_back({fmt::format("{} == {}", position, points_[i].index[axis].offset()), value_[i]});
    }
    return choices;
  }
  return std::nullopt;
}

Value Held::get(std::span<const Point> points) {
  std::vector<std::vector<Choice>> choices;
  for (const Point& point : points) {
    std::optional<std::vector<Choice>> found = from_registers(point, kMaxSelections / points.size());
    if (!found) break;
    choices.push_back(std::move(*found));
  }
  const std::string& name = context_.graph.name(node_);
  if (choices.size() == points.size()) return context_.values.select(name, node_->type, choices);
  if (shared_.empty()) copy_to_shared();
  std::vector<std::string> reads;
  for (const Point& point : points) {
    const std::string test = context_.indices.spell_all(point.tests());
    const std::string place = fmt::format("{}[{}]", shared_, context_.indices.spell(address(point)));
    reads.push_back(fmt::format("{}(read_if({}, &{}))", c_type(node_->type), test.empty() ? "true" : test, place));
  }
  return context_.values.list(name, node_->type, reads);
}

}  // namespace frit
