#include "codegen/lower/chains/block.h"

#include <algorithm>
#include <utility>

namespace frit {

using namespace kir;

// Blocks that run together have the same batch, and so find its operands in the L2 cache. The last rows come first,
// since under a causal mask they take longest.
ChainBlock::ChainBlock(LowerContext& context, const Schedule& schedule, const Expr& number)
    : context(context),
      config(schedule.config.chain),
      layout(*schedule.chain),
      chain(*layout.chain),
      emitter(context, schedule),
      threads(schedule.config.threads),
      corner{std::vector<Expr>(chain.rank())} {
  Expr rest = number;
  const auto take = [&](const Expr& extent) {
    if (extent == 1) return Expr(0);
    const Expr quotient = floor_div(rest, extent);
    const Expr coordinate = std::exchange(rest, quotient) - quotient * extent;
    return context.index_variable(context.kernel.symbols.fresh("tile"), index(coordinate));
  };
  const Expr tiles = ceil_div(chain.rows(), config.rows());
  const Expr from_end = take(tiles);
  if (tiles != 1) first_row = config.rows() * context.index_variable("row_tile", index(tiles - 1 - from_end));
  for (int axis = chain.rank() - 3; axis >= 0; --axis) {
    if (std::ranges::count(chain.row_axes, axis) == 0) corner.index[axis] = take(chain.domain[axis]);
  }
  if (chain.parts) part = context.index_variable("part", index(rest), {0, chain.parts->range().high - 1});
}

Point ChainBlock::row(const Expr& line) {
  Point point = corner;
  Expr rest = first_row + line;
  if (!exact_div(chain.rows(), config.rows()))
    rest = context.index_variable(context.kernel.symbols.fresh("row"), index(minimum(rest, chain.rows() - 1)));
  for (auto axis = chain.row_axes.rbegin(); axis != chain.row_axes.rend(); ++axis) {
    const Expr& extent = chain.domain[*axis];
    if (extent == 1) continue;
    const Expr quotient = *axis == chain.row_axes[0] ? 0 : floor_div(rest, extent);
    point.index[*axis] = std::exchange(rest, quotient) - quotient * extent;
  }
  return point;
}

Point ChainBlock::along(Point point, const Expr& position, const std::optional<Expr>& end, int axis) {
  axis += static_cast<int>(point.index.size());
  point.index[axis] = position;
  if (end && !point.require(less(position, *end), axis_bit(axis))) point.conditions.push_back({0, axis_bit(axis)});
  return point;
}

const Variable* ChainBlock::array(std::string_view name, DType type, int size, Variable::Kind kind) {
  Symbols& symbols = context.kernel.symbols;
  return symbols.add({kind, type, symbols.fresh(name), size, true});
}

Term ChainBlock::constant(std::string_view name, DType type, Term value) {
  return read(context.declare(type, context.kernel.symbols.fresh(name), std::move(value)));
}

void ChainBlock::loop(std::string_view name, const Term& count, const std::function<void(const Expr&)>& body,
                      const Term& most) {
  const Expr turn = context.counter(context.kernel.symbols.fresh(name), {0, INT32_MAX});
  emitter.nest(Loop{.counter = context.variable_of(turn), .begin = number(0), .end = count, .most = most},
               [&] { body(turn); });
}

void ChainBlock::only_if(const Term& test, const std::function<void()>& body) {
  test ? emitter.nest(If{test}, body) : body();
}

}  // namespace frit
