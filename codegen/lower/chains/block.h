#pragma once

#include "codegen/lower/elemental_emitter.h"
#include "compiler/schedule/chains.h"

namespace frit {

// What the parts of a chain's lowering share: the rows that the block has, and the place where statements go.
struct ChainBlock {
  ChainBlock(LowerContext& context, const Schedule& schedule, const Expr& number);

  LowerContext& context;
  const ChainConfig& config;
  const ChainLayout& layout;
  const Chain& chain;
  ElementalEmitter emitter;
  int threads;   // that multiply
  Point corner;  // the batch's coordinates, with 0 on every other axis
  Expr first_row;
  Expr part;

  // One of the block's rows, at the start of the loop axis. Rows past the last repeat it, so they need no checks.
  Point row(const Expr& line);
  // Moves along the last axis, which ends at `end`. A point that is never before that is kept, and is switched off.
  static Point along(Point point, const Expr& position, const std::optional<Expr>& end, int axis = -1);

  bool has_whole_steps() const { return exact_div(chain.length(), config.step).has_value(); }
  std::uint32_t row_warp_bits() const { return bit_field(kWarpSize, config.row_warps); }
  std::uint32_t column_warp_bits() const { return bit_field(kWarpSize * config.row_warps, config.column_warps); }

  // It may change, and no statement has declared it yet.
  const kir::Variable* array(std::string_view name, DType type, int size,
                             kir::Variable::Kind kind = kir::Variable::Kind::array);
  kir::Term constant(std::string_view name, DType type, kir::Term value);
  void loop(std::string_view name, const kir::Term& count, const std::function<void(const Expr& turn)>& body,
            const kir::Term& most = {});
  // Just the body, if the test is null.
  void only_if(const kir::Term& test, const std::function<void()>& body);
  void rarely_if(const kir::Term& test, const std::function<void()>& body) {
    emitter.nest(kir::If{test, {}, true}, body);
  }
};

}  // namespace frit
