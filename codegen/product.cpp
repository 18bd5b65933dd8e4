#include "codegen/product.h"

#include "codegen/product_loop.h"

namespace frit {

Products::Products(KernelContext& context, const Section& section, Puller& puller, const Expr& block)
    : context_(context), section_(section), plan_(*section.product), puller_(puller) {
  Writer& writer = context.writer;
  Indices& indices = context.indices;
  const Node* first = section.sites[0].node;
  const auto count = [&](int side) {
    return indices.spell(ceil_div(first->shape[first->rank() - 2 + side], plan_.lines[side]));
  };
  const std::string rows = count(0);
  const std::string columns = count(1);
  writer.line("const TilePlace tile = place_tile({}, {}, {});", indices.spell(block), rows, columns);
  writer.line("const {} batch = tile.batch, tile_row = tile.row, tile_column = tile.column;", indices.type());
  indices.scope.top = writer.mark();
  const auto variable = [&](const char* name) { return indices.variable(name, {0, INT32_MAX}, kPositionTag); };
  batch_ = product(std::span(first->shape).first(first->rank() - 2)) == 1 ? 0 : variable("batch");
  tile_ = {variable("tile_row"), variable("tile_column")};

  std::vector<std::pair<const Node*, std::string>> totals;
  for (const Site& site : section.sites) {
    if (site.kind == Site::Kind::product)
      totals.emplace_back(site.node, emit_product_loop(context, plan_, puller, site.node, batch_, tile_));
  }
  const bool interleaves = plan_.stages == 0 && !plan_.operands[1].along_depth;
  const Expr corner = (depth_warp(plan_) * plan_.lines[0] + first_line_of_warp(plan_, 0)) * plan_.result_pitch() +
                      first_line_of_warp(plan_, 1);
  std::int64_t bytes = 0;
  for (const auto& [node, name] : totals) {
    const std::string& result = results_[node] = writer.fresh("result");
    writer.line("{0}* const {1} = shared_at<{0}>({2});", c_type(node->type), result, bytes);
    writer.line("put_totals<{}, {}, {}>({} + {}, {});", plan_.result_pitch(), interleaves ? 1 : 8, interleaves ? 8 : 1,
                result, indices.spell(corner), name);
    bytes += byte_count(node->type, plan_.result_count());
  }
  writer.line("__syncthreads();");
  puller.accesses.footprint.dynamic_shared_bytes = std::max(bytes, plan_.stages * plan_.stage_bytes());
}

void Products::for_each_slice(const std::function<void(std::span<const Expr>)>& body) {
  Indices& indices = context_.indices;
  const Spread& rows = section_.sites[0].layout[1];
  const Expr first = tile_[0] * (plan_.lines[0] / rows.span());
  const std::string left = fmt::format("{} - {}", indices.spell(rows.trips()), indices.spell(first));
  context_.writer.line("#pragma unroll 1");
  context_.writer.open(fmt::format("for ({0} slice = 0; slice < min({0}({1}), {0}({2})); ++slice)", indices.type(),
                                   plan_.lines[0] / rows.span(), left));
  slice_ = indices.variable("slice", {0, INT32_MAX}, kPositionTag);
  puller_.in_scope([&] { body(std::array{batch_, first + slice_, tile_[1]}); });
  context_.writer.close();
}

Value Products::read(const Site& site, std::size_t count) {
  const Spread& rows = site.layout[1];
  const Spread& columns = site.layout[2];
  const Expr own = (slice_ * rows.span() + thread_digit(rows.thread_bits)) * plan_.result_pitch() +
                   thread_digit(columns.thread_bits) * columns.vector;
  const std::string step =
      fmt::format(" + i / {0} * {1} + i % {0}", columns.vector, rows.span() / rows.registers * plan_.result_pitch());
  return context_.values.define(
      context_.graph.name(site.node), site.node->type, count,
      fmt::format("total_of_parts<{}, {}>({} + {}{})", plan_.depth_warps, plan_.result_count() / plan_.depth_warps,
                  results_.at(site.node), context_.indices.spell(own), count == 1 ? "" : step));
}

}  // namespace frit
