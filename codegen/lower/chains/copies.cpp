#include "codegen/lower/chains/copies.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "codegen/lower/shared_memory.h"
#include "compiler/shapes.h"
#include "support/error.h"

namespace frit {
namespace {

using namespace kir;

constexpr std::uint32_t kChunkBits = kPanelElements / kChunkElements - 1;  // of a thread's number
// That a thread may have loaded of an operand while it works on an earlier step.
constexpr int kMaxWaitingElements = 128;

bool have_one_test(std::span<const Point> points) {
  return std::ranges::all_of(points, [&](const Point& point) { return point.tests() == points[0].tests(); });
}

}  // namespace

std::vector<int> streamed_by(const Chain& chain, const Chain::Pass& pass) {
  std::set<int> operands;
  for (int score : pass.scores) operands.insert(chain.scores[score].operands[1]);
  for (const Chain::Sum& sum : pass.sums) operands.insert(sum.operand);
  operands.erase(-1);
  return {operands.begin(), operands.end()};
}

Access ChainCopies::access(const Expr& place) const {
  const SharedArray bytes{block_.context.kernel.dynamic_shared, u8, 1, start_};
  return {bytes.buffer, bytes.offset(place), 8 * kVectorBytes};
}

// A thread's chunks of one line.
std::vector<ChainCopies::Chunk> ChainCopies::chunks_of(int operand, const Expr& turn) {
  const ChainTile& tile = block_.layout.tiles[operand];
  const auto& [value, is_streamed, source] = block_.chain.operands[operand];
  const Expr line = turn * lines_at_once() + thread_field((threads_ - 1) & ~kChunkBits);
  const Expr first = step_ * block_.config.step;
  const Point corner = is_streamed ? block_.corner : block_.row(line);
  Expr counts = 1;
  if (is_streamed && !tile.along_loop) {
    if (!counts_.contains(line)) counts_[line] = steps_->may_count(first + line);
    counts = counts_.at(line);
  }
  std::vector<Chunk> chunks;
  for (int panel = 0; panel < tile.panels; ++panel) {
    const Expr dense = panel * kPanelElements + kChunkElements * thread_field(kChunkBits);
    Chunk& chunk =
        chunks.emplace_back(Chunk{{}, counts, tile.along_loop ? tile.locate(dense, line) : tile.locate(line, dense)});
    for (int i = 0; i < kChunkElements; ++i) {
      const Point point = is_streamed ? ChainBlock::along(corner, first + (tile.along_loop ? dense + i : line),
                                                          block_.chain.length(), -2)
                                      : corner;
      chunk.points.push_back(ChainBlock::along(point, tile.along_loop ? line : dense + i, value->shape.back()));
    }
  }
  return chunks;
}

std::vector<ChainCopies::Chunk> ChainCopies::all_chunks_of(int operand) {
  std::vector<Chunk> chunks;
  for (int turn = 0; turn < block_.layout.tiles[operand].lines / lines_at_once(); ++turn)
    std::ranges::move(chunks_of(operand, turn), std::back_inserter(chunks));
  return chunks;
}

// False if the chunks turn out not to be whole vectors in memory.
bool ChainCopies::copy_async(int operand, std::span<const Chunk> chunks) {
  std::vector<Point> points;
  for (const Chunk& chunk : chunks) points.insert(points.end(), chunk.points.begin(), chunk.points.end());
  const Node* input = block_.emitter.follow_views(block_.chain.operands[operand].value, points);
  for (std::size_t i = 0; i < points.size(); ++i) points[i].require(chunks[i / kChunkElements].counts, kNoAxis);
  const std::vector<Access> vectors = block_.emitter.memory.whole_vectors(input, points);
  for (std::size_t i = 0; i < vectors.size(); ++i)
    block_.context.add(CopyAsync{access(chunks[i].place).offset, vectors[i]});
  return !vectors.empty();
}

// Only the loads, which the emitter remembers.
void ChainCopies::load(const Node* value, std::vector<Point> points) {
  if (is_map(value->op)) {
    for (const Node* operand : value->operands) load(operand, points);
  } else if (is_move(value)) {
    for (Point& point : points) point = through_move(point, value);
    load(value->operands[0], std::move(points));
  } else {
    block_.emitter.emit(value, std::move(points));
  }
}

void ChainCopies::store(int operand, std::span<const Chunk> chunks) {
  const Node* node = block_.chain.operands[operand].value;
  Values values(block_.context);
  std::vector<Point> points;
  for (const Chunk& chunk : chunks) points.insert(points.end(), chunk.points.begin(), chunk.points.end());
  const Value all = block_.emitter.emit(node, std::move(points));
  for (std::size_t i = 0; i < chunks.size(); ++i) {
    const std::vector<Point>& own = chunks[i].points;
    Value value(all.begin() + kChunkElements * i, all.begin() + kChunkElements * (i + 1));
    const bool is_alike = have_one_test(own);
    if (!is_alike) {
      std::vector<std::vector<Choice>> choices;
      choices.reserve(kChunkElements);
      for (int j = 0; j < kChunkElements; ++j)
        choices.push_back({{all_of(own[j].tests()), value[j]}, {{}, values.constant(node->type, 0)}});
      value = values.select("", node->type, choices);
    }
    std::vector<Term> words = words_of(value);
    for (Term& word : words) word = select(is_alike ? all_of(own[0].tests()) : Term(), word, number(0));
    block_.context.add(Store{access(chunks[i].place), std::move(words)});
  }
}

void ChainCopies::copy_in_turns(int operand) {
  block_.loop("line", number(block_.layout.tiles[operand].lines / lines_at_once()), [&](const Expr& turn) {
    std::vector<Chunk> chunks = chunks_of(operand, turn);
    for (Chunk& chunk : chunks) {
      for (Point& point : chunk.points) point.require(chunk.counts, axis_bit(block_.chain.rank() - 2));
    }
    store(operand, chunks);
  });
}

void ChainCopies::copy_resident(const Term& start) {
  start_ = start;
  for (int operand = 0; operand < std::ssize(block_.chain.operands); ++operand) {
    const ChainTile& tile = block_.layout.tiles[operand];
    if (block_.chain.operands[operand].is_streamed ||
        (tile.copy == ChainTile::Copy::async && copy_async(operand, all_chunks_of(operand))))
      continue;
    copy_in_turns(operand);
  }
}

void ChainCopies::start(std::span<const int> operands, ChainSteps& steps, const Expr& step, const Term& start) {
  std::tie(steps_, step_, start_) = std::tuple(&steps, step, start);
  counts_.clear();
  for (int operand : operands) {
    const ChainTile& tile = block_.layout.tiles[operand];
    if (tile.copy == ChainTile::Copy::async && copy_async(operand, all_chunks_of(operand))) continue;
    if (block_.config.warpgroups) fail_internal("the lines of a chain's operand are not whole vectors");
    std::vector<Chunk>& chunks = waiting_[operand];
    const Node* value = block_.chain.operands[operand].value;
    if (tile.bytes() / 2 > kMaxWaitingElements * threads_ || !block_.context.memory.has_vectors() ||
        !exact_div(value->shape[value->rank() - (tile.along_loop ? 2 : 1)], kChunkElements))
      continue;
    std::vector<Point> points;
    for (Chunk& chunk : chunks = all_chunks_of(operand)) {
      for (Point& point : chunk.points) point.require(chunk.counts, axis_bit(block_.chain.rank() - 2));
      points.insert(points.end(), chunk.points.begin(), chunk.points.end());
    }
    load(value, std::move(points));
  }
}

void ChainCopies::finish() {
  for (const auto& [operand, chunks] : std::exchange(waiting_, {}))
    chunks.empty() ? copy_in_turns(operand) : store(operand, chunks);
}

void ChainCopies::clear_hidden(const Chain::Pass& pass, const Expr& step, const Term& is_partial, const Term& start) {
  // Threads that copy have left out what a strict mask that is the same for all rows hides.
  const auto may_have_any = [&](const Chain::Sum& sum) {
    return sum.hides != nullptr && (block_.layout.tiles[sum.operand].copy == ChainTile::Copy::boxes ||
                                    block_.chain.varies_by_row(sum.hides) || !pass.find_mask(sum.hides)->is_strict);
  };
  if (std::ranges::none_of(pass.sums, may_have_any)) return;
  const Term filled = std::exchange(start_, start);
  block_.rarely_if(is_partial, [&] {
    for (const Chain::Sum& sum : pass.sums) {
      if (!may_have_any(sum)) continue;
      const auto reads_it = [&](int score) { return block_.chain.scores[score].operands[1] == sum.operand; };
      if (std::ranges::any_of(pass.scores, reads_it)) block_.context.add(Barrier{true});
      clear_hidden(sum, step);
    }
    if (block_.config.warpgroups) block_.context.add_call("show_copies_to_products");
    block_.context.add(Barrier{true});
  });
  start_ = filled;
}

void ChainCopies::clear_hidden(const Chain::Sum& sum, const Expr& step) {
  const ChainTile& tile = block_.layout.tiles[sum.operand];
  const DType type = block_.chain.operands[sum.operand].value->type;
  const int turns = tile.lines / lines_at_once();
  block_.loop("chunk", number(turns * tile.panels), [&](const Expr& turn) {
    const Expr line = mod(turn, turns) * lines_at_once() + thread_field((threads_ - 1) & ~kChunkBits);
    // Any chunk of the line will do, so there is no need to swizzle.
    const Access chunk = access(tile.offset + floor_div(turn, turns) * tile.panel_bytes() +
                                line * TensorMap::kRowBytes + kVectorBytes * thread_field(kChunkBits));
    const Variable* words = Values(block_.context).make(Variable::Kind::words, "", type, kWordsInVector);
    block_.context.add(Load{words, {{chunk, 0}}});
    block_.rarely_if(call(fmt::format("has_non_finite<{}>", type == bf16), {address(words, number(0))}), [&] {
      const Term is_seen = block_.context.declare_mutable(boolean, "is_seen", literal(boolean, 0));
      block_.loop("row", number(block_.config.rows()), [&](const Expr& row) {
        const Point point = ChainBlock::along(block_.row(row), step * block_.config.step + line, block_.chain.length());
        block_.context.add(Assign{is_seen, infix(is_seen, "|", block_.emitter.emit(sum.hides, {point})[0].term())});
      });
      Access cleared = chunk;
      cleared.test = prefix("!", is_seen);
      block_.context.add(Store{cleared, std::vector(kWordsInVector, number(0))});
    });
  });
}

}  // namespace frit
