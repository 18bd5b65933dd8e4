#include "codegen/lower/accumulator_stores.h"

#include <algorithm>

#include "compiler/schedule/matmul_layouts.h"
#include "compiler/shapes.h"

namespace frit {
namespace {

using namespace kir;

// The registers of one part. It holds all that a lane trades for a vector of bytes, in both of its rows.
constexpr int kPartRegisters = 32;
constexpr int kQuad = 4;

// An index that depends on the product is in the thread that had the element.
bool may_trade(const Write& write) {
  const int bits = dtype_bits(write.value->type);
  return (bits == 8 || bits == 16) && !needs_collective(write.indices);
}

}  // namespace

Value traded_in_quad(LowerContext& context, const Value& value) {
  const DType type = value[0].variable->type;
  const int tiles = 16 / dtype_bits(type), per_word = 2 * tiles;
  Value result;
  for (int first = 0; first < std::ssize(value); first += 4 * kQuad * tiles) {
    for (int row = 0; row < 2; ++row) {
      Value sent;
      for (int i = 0; i < kQuad * per_word; ++i) sent.push_back(value[first + i / 2 * 4 + row * 2 + i % 2]);
      const Variable* words = Values(context).make(Variable::Kind::words, "", type, kQuad, true);
      context.add(Declare{words, words_of(sent)});
      context.add(Call{call("transpose_in_quad", {address(words, number(0))})});
      for (int column = 0; column < kQuad * per_word; ++column)
        result.push_back({words, column % 8 / 2 * per_word + column / 8 * 2 + column % 2});
    }
  }
  return result;
}

bool stores_accumulators(const Schedule& schedule, const Stage& stage, std::size_t point_count) {
  if (schedule.config.kind != ScheduleConfig::Kind::matmul) return false;
  const auto has_same_digits = [](const LayoutAxis& a, const LayoutAxis& b) { return a.digits == b.digits; };
  return std::ranges::equal(stage.layout, schedule.stages[0].layout, has_same_digits) && !has_loop(stage.layout) &&
         static_cast<int>(point_count) == elements_per_thread(stage.layout);
}

void prepare_accumulator_stores(LowerContext& context, const Schedule& schedule, const Stage& stage,
                                ElementalEmitter& emitter,
                                const std::function<std::vector<Point>(const Layout&)>& points_in,
                                const std::function<void(std::vector<GlobalMemory::Store>)>& take) {
  const std::vector<Point> own = points_in(stage.layout);
  std::vector<std::vector<Point>> after_trade(stage.writes.size());
  for (std::size_t i = 0; i < stage.writes.size(); ++i) {
    if (schedule.config.vector == 1 || !may_trade(stage.writes[i])) continue;
    const std::optional<Layout> layout =
        traded_layout(stage.layout, 8 * kVectorBytes / dtype_bits(stage.writes[i].value->type));
    if (layout) after_trade[i] = points_in(*layout);
  }
  const int count = static_cast<int>(own.size()), part = std::min(count, kPartRegisters);
  for (int first = 0; first < count; first += part) {
    // The loads of a slice are hoisted to its start.
    if (first > 0 && first * schedule.config.unroll % count == 0) context.add(Fence{});
    const auto part_of = [&](const std::vector<Point>& all) {
      return std::vector(all.begin() + first, all.begin() + first + part);
    };
    std::vector<GlobalMemory::Store> stores;
    for (std::size_t i = 0; i < stage.writes.size(); ++i) {
      const Write& write = stage.writes[i];
      const bool trades = after_trade[i].size() == own.size();
      Value value = emitter.emit(write.value, part_of(own));
      if (trades) value = traded_in_quad(context, value);
      std::vector<Point> targets = emitter.targets(write, part_of(trades ? after_trade[i] : own));
      for (int j = 0; j < part; ++j)
        stores.push_back({write.parameter, std::move(targets[j]), value[j], !write.indices.empty()});
    }
    take(std::move(stores));
  }
}

}  // namespace frit
