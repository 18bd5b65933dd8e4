#include "codegen/lower/product_tiles.h"

#include <fmt/core.h>

#include "compiler/schedule/matmul_layouts.h"
#include "ir/matmul.h"

namespace frit {
namespace {

using namespace kir;

// The elements of the array that the device function search_groups() works on.
enum SearchField : std::uint8_t { kChunk, kLinesBefore, kTilesBefore, kGroup, kBegin, kEnd, kSearchFields };

}  // namespace

std::vector<std::array<Expr, 2>> positions_in(const Layout& layout) {
  const std::array own = {thread_position(layout[0]), thread_position(layout[1])};
  std::vector<std::array<Expr, 2>> positions;
  for (const std::vector<std::int64_t>& offsets : register_positions(layout))
    positions.push_back({own[0] + offsets[0], own[1] + offsets[1]});
  return positions;
}

Point MatmulTile::corner(const Node* matmul, int side) const {
  Point point{std::vector<Expr>(matmul->operands[side]->rank())};
  if (ragged_axis(matmul) == Ragged::rows && side == 1) point.index[0] = group;
  if (ragged_axis(matmul) != Ragged::no) return point;
  Expr batch = number[0];
  for (int axis = matmul->rank() - 3; axis >= 0; --axis) {
    const Expr quotient = axis == 0 ? 0 : floor_div(batch, matmul->shape[axis]);
    point.index[axis] = batch - quotient * matmul->shape[axis];
    batch = quotient;
  }
  return point;
}

Expr MatmulTile::first_k(const Node* matmul) const { return ragged_axis(matmul) == Ragged::depth ? begin : 0; }

Expr MatmulTile::depth(const Node* matmul) const {
  return ragged_axis(matmul) == Ragged::depth ? end - begin : depth_of(matmul) * has_matrix;
}

ProductTiles::ProductTiles(LowerContext& context, const Schedule& schedule, ElementalEmitter& emitter)
    : context_(context),
      schedule_(schedule),
      emitter_(emitter),
      matmul_(schedule.stages[0].node),
      counts_(count_product_tiles(schedule)) {
  if (ragged_axis(matmul_) == Ragged::no) return;
  search_ = Values(context).make(Variable::Kind::array, "search", context.kernel.index_type, kSearchFields, true);
  context.add(ForEach{search_, number(0)});
}

MatmulTile ProductTiles::locate(Expr number, const Expr& rank) {
  const MatmulConfig& config = schedule_.config.matmul;
  MatmulTile tile;
  const Expr in_matrix = counts_[1] * counts_[2];
  tile.number[0] = counts_[0] == 1 ? 0 : floor_div(number, in_matrix);
  number = number - tile.number[0] * in_matrix;
  if (config.band > 1 && counts_[1] != 1 && counts_[2] != 1) {
    for (int axis : {1, 2}) {
      const std::string name = axis == 1 ? "tile_row" : "tile_column";
      tile.number[axis] = context_.index_variable(name, call(fmt::format("banded_{}<{}>", name, config.band),
                                                             {index(number), index(counts_[1]), index(counts_[2])}));
    }
  } else {
    tile.number[1] = counts_[1] == 1 ? 0 : floor_div(number, counts_[2]);
    tile.number[2] = counts_[2] == 1 ? 0 : number - tile.number[1] * counts_[2];
  }
  for (int side = 0; side < 2; ++side) {
    Expr& own = tile.number[1 + side];
    // A block with no tile of its own still copies for the other, and so repeats that one's work.
    if (config.operands[1 - side].multicast && (side == 1 || search_ == nullptr)) {
      const Expr wanted = 2 * own + rank, count = schedule_.stages[0].layout[1 + side].trips();
      if (!exact_div(count, 2)) tile.exists.push_back(less(wanted, count));
      own = context_.index_variable("own_tile", index(exact_div(count, 2) ? wanted : minimum(wanted, count - 1)));
    }
    tile.first[side] = own * config.tile[side];
  }
  context_.add(Fence{});
  if (search_ != nullptr) find_group(tile, rank);
  return tile;
}

// A warp looks at 32 groups at a time. The search itself moves the loop's end on, until it has found the tile.
void ProductTiles::find_group(MatmulTile& tile, const Expr& rank) {
  const Node* sizes = group_sizes(matmul_);
  const bool of_rows = ragged_axis(matmul_) == Ragged::rows;
  const Expr& wanted = tile.number[of_rows ? 1 : 0];
  const Expr& length = of_rows ? line_count(matmul_, 0) : depth_of(matmul_);
  // Blocks that share a matrix must be in one group.
  const MatmulConfig& config = schedule_.config.matmul;
  const int blocks = config.operands[1].multicast ? 2 : 1;
  const Term search = address(search_, number(0));
  const auto field = [&](SearchField which) { return read(search_, number(which)); };
  context_.add(Call{call("rewind_groups", {search, index(wanted)})});
  const Expr chunk = context_.counter("chunk", {0, INT32_MAX});
  emitter_.nest(Loop{context_.variable_of(chunk), field(kChunk), scaled(field(kChunk), 1, 1)}, [&] {
    Point point{{kWarpSize * chunk + thread_field(kLaneBits)}};
    const bool has_any = point.require(less(point.index[0], sizes->shape[0]), kNoAxis);
    const Term size = has_any ? emitter_.emit(sizes, {point})[0].term() : number(0);
    context_.add(Call{call(fmt::format("search_groups<{}>", of_rows ? blocks * config.tile[0] : 0),
                           {search, size, index(wanted), index(sizes->shape[0]), index(length)})});
  });
  tile.group = context_.index_variable("group", field(kGroup));
  tile.begin = context_.index_variable("group_begin", field(kBegin), {0, INT64_MAX});
  tile.end = context_.index_variable("group_end", field(kEnd), {0, INT64_MAX});
  if (of_rows) {
    tile.number[1] = 0;
    tile.first[0] = tile.begin = tile.begin + (blocks - 1) * config.tile[0] * rank;
    tile.exists.push_back(less(tile.begin, tile.end));
    tile.has_matrix = context_.index_variable("has_matrix", infix(field(kGroup), "<", index(sizes->shape[0])), {0, 1});
  }
  context_.add(Fence{});
}

}  // namespace frit
