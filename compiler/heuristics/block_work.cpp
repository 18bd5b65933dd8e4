#include "compiler/heuristics/block_work.h"

#include <llvm/ADT/DenseMap.h>

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "compiler/memory.h"
#include "compiler/schedule/layout.h"

namespace frit {
namespace {

using namespace kir;
using PerThread = std::vector<std::int64_t>;

constexpr int kBaseRegisters = 12;
constexpr int kDivisionInstructions = 3;
constexpr int kMmaFlop = 2 * 16 * 8 * 16;
constexpr double kMmaSyncShare = 0.63;  // of wgmma's rate; `tensor_flop` is at that of mma.sync

// The values of indices and tests in each thread.
class Indices {
 public:
  Indices(const Kernel& kernel, const LaunchValues& values) : kernel_(kernel), values_(values) {}

  std::int64_t block = 0;
  int instructions = 0;                                          // for the indices worked out since it was last cleared
  std::map<std::pair<const Variable*, int>, PerThread> origins;  // the offset that each word was loaded from

  PerThread all(std::int64_t value) const { return PerThread(kernel_.threads, value); }
  void set(const Variable* variable, PerThread value) { variables_[variable] = std::move(value); }
  void forget() { known_.clear(); }

  // Nothing if it depends on data.
  std::optional<PerThread> of(const Term& term) {
    switch (term->kind) {
      case Term::Kind::number: return all(static_cast<std::int64_t>(term->bits));
      case Term::Kind::index:
      case Term::Kind::test: return mapped(of(term->expr - term->expr.offset()), Fn::add, all(term->expr.offset()));
      case Term::Kind::symbol: return term->text == "blockIdx.x" ? std::optional(all(block)) : std::nullopt;
      case Term::Kind::call: return term->text.starts_with("checked_index") ? scattered(term) : std::nullopt;
      case Term::Kind::prefix:
      case Term::Kind::infix: return of_operator(term);
      default: return std::nullopt;
    }
  }

 private:
  static PerThread mapped(PerThread a, Fn fn, const PerThread& b) {
    for (std::size_t i = 0; i < a.size(); ++i)
      a[i] = apply(fn, Number::of_integer(a[i]), Number::of_integer(b[i])).integer;
    return a;
  }

  std::optional<PerThread> of_operator(const Term& term) {
    const std::optional<PerThread> a = of(term->operands[0]);
    if (a && term->text == "!") return mapped(*a, Fn::equal, all(0));
    const std::optional<PerThread> b = a ? of(term->operands.back()) : std::nullopt;
    if (b && term->text == "-") return mapped(*a, Fn::add, mapped(*b, Fn::negate, *b));
    if (b && (term->text == "<" || term->text == "&&"))
      return mapped(*a, term->text == "<" ? Fn::less : Fn::bit_and, *b);
    return std::nullopt;
  }

  // Threads that have loaded the same index get the same value.
  std::optional<PerThread> scattered(const Term& call) {
    PerThread origin = all(block);
    walk(call->operands[0], [&](const Term& part) {
      if (part->kind != Term::Kind::read || part->operands.empty()) return;
      const int word = static_cast<int>(part->operands[0]->bits) * dtype_bits(part->variable->type) / 32;
      if (origins.contains({part->variable, word})) origin = origins.at({part->variable, word});
    });
    constexpr std::int64_t kLargePrime = 2654435761;
    return mapped(mapped(origin, Fn::multiply, all(kLargePrime)), Fn::modulo, of(call->operands[1]).value_or(all(1)));
  }

  const PerThread& of(const Expr& expr) {
    const auto found = known_.find(expr.fingerprint());
    return found != known_.end() ? found->second : known_.emplace(expr.fingerprint(), compute(expr)).first->second;
  }

  PerThread compute(const Expr& expr) {
    if (expr.tags() == 0) return all(substitute(expr, values_).as_int().value_or(0));
    PerThread result = all(expr.offset());
    if (expr.fn() == Fn::variable && (expr.tags() & kThreadTags) != 0) {
      for (int thread = 0; thread < kernel_.threads; ++thread) result[thread] = thread >> expr.parameter() & 1;
    } else if (expr.fn() == Fn::variable) {
      const auto found = variables_.find(kernel_.symbols.variable_of(expr));
      result = found != variables_.end() ? found->second : all(expr.range().high == 1 ? 1 : 0);
    } else if (expr.fn() == Fn::add) {
      for (const auto& [weight, term] : expr.terms()) {
        const PerThread& value = of(term);
        for (int i = 0; i < kernel_.threads; ++i)
          result[i] = static_cast<std::int64_t>(result[i] + static_cast<std::uint64_t>(weight) * value[i]);
        // Terms of the thread's and the block's numbers alone are shared by all of a thread's elements.
        instructions +=
            std::ranges::any_of(term.factors(), [](const Expr& f) { return f.tags() != 0 && f.fn() != Fn::variable; });
      }
    } else {
      result = of(expr.operands()[0]);
      for (const Expr& operand : expr.operands().subspan(1)) result = mapped(std::move(result), expr.fn(), of(operand));
      instructions += expr.fn() == Fn::floor_divide ? kDivisionInstructions : expr.fn() == Fn::multiply ? 0 : 1;
    }
    return result;
  }

  const Kernel& kernel_;
  const LaunchValues& values_;
  std::map<const Variable*, PerThread> variables_;
  std::unordered_map<Fingerprint, PerThread, Fingerprint::Hash> known_;
};

class Counter {
 public:
  Counter(const Kernel& kernel, const LaunchValues& values) : kernel_(kernel), indices_(kernel, values) {}

  // Sectors that an earlier call touched are no longer fresh.
  BlockWork run(std::int64_t block) {
    work_ = {};
    indices_.block = block;
    indices_.forget();
    first_loop_ = loop_ = ++loops_;
    active_ = indices_.all(1);
    count(kernel_.body);
    work_.registers += kBaseRegisters;
    return work_;
  }

 private:
  void count(const Block& block) {
    for (const Statement& statement : block) {
      if (warps() == 0) break;
      statement.visit([&](const auto& each) { count(each); });
      add_instructions(std::exchange(indices_.instructions, 0));
    }
    count(Fence{});
  }

  template <class Other>
  void count(const Other&) {
    add_instructions(1);
  }
  void count(const Fence&) {
    work_.round_trips += std::exchange(waits_, false) ? weight_ : 0;
    work_.registers = std::max(work_.registers, std::exchange(words_, 0) + (combines_ ? longest_array_ : 0));
  }
  void count(const Declare& s) {
    work_.shared_bytes += s.variable->is_shared() ? s.variable->size : 0;
    for (const Term& value : s.values) add_instructions(operations(value));
    if (s.variable->kind != Variable::Kind::scalar || s.values.empty()) return;
    if (std::optional<PerThread> value = indices_.of(s.values[0])) indices_.set(s.variable, std::move(*value));
  }
  void count(const ForEach& s) {
    longest_array_ = std::max(longest_array_, s.variable->size);
    add_instructions(s.variable->size * operations(s.value));
  }
  void count(const Assign& s) {
    combines_ = true;
    add_instructions(operations(s.value));
  }
  void count(const Shuffle& s) { add_instructions(2 * s.variable->size * std::popcount(s.lanes)); }
  void count(const Mma& s) {
    work_.multiplies = true;
    add_instructions(s.row_tiles * s.column_tiles * std::max(1, 4 * s.k));
    work_.tensor_flop += s.k == 0 ? weight_ * warps() * s.row_tiles * s.column_tiles * kMmaFlop : 0;
  }
  void count(const WarpgroupMma& s) {
    work_.multiplies = true;
    add_instructions(1);
    work_.tensor_flop += weight_ * warps() * s.accumulators->size / 4 * kMmaFlop * kMmaSyncShare;
  }
  void count(const CopyBox& s) {
    const auto& [parameter, map] = kernel_.tensor_maps[s.map];
    const double bytes = weight_ * TensorMap::kRowBytes * map.axes[1].box * s.blocks;
    work_.loaded[parameter].wanted += bytes;
    work_.loaded[parameter].touched += bytes;
  }
  void count(const Load& s) {
    for (const auto& [access, word] : s.pieces) {
      const PerThread offsets = count(access, work_.loaded);
      for (int i = 0; 32 * i < access.bits; ++i) indices_.origins[{s.variable, word + i}] = offsets;
    }
    words_ += s.variable->size;
  }
  void count(const CopyAsync& s) { count(s.from, work_.loaded); }
  void count(const Store& s) { count(s.access, work_.stored); }
  void count(const Return&) { active_ = indices_.all(0); }

  void count(const If& s) {
    if (s.is_rare) return;
    const PerThread before = active_;
    const PerThread taken = active_ = where(s.test);
    count(s.body);
    for (int i = 0; i < kernel_.threads; ++i) active_[i] |= before[i] & !taken[i];
  }

  // The second turn stands for all but the first and the last.
  void count(const Loop& s) {
    const auto value = [&](const Term& term, int otherwise) {
      return (term ? indices_.of(term) : std::nullopt).value_or(PerThread{otherwise})[0];
    };
    const std::int64_t begin = value(s.begin, 0), step = std::max<std::int64_t>(value(s.step, 1), 1);
    const std::int64_t turns = (value(s.most ? s.most : s.end, 1) - begin + step - 1) / step;
    const double outside = weight_;
    const int outer_loop = std::exchange(loop_, ++loops_);
    count(Fence{});
    for (std::int64_t turn = 0; turn < turns; turn = turn == 1 ? std::max<std::int64_t>(turns - 1, 2) : turn + 1) {
      weight_ = outside * static_cast<double>(turn == 1 ? std::max<std::int64_t>(turns - 2, 1) : 1);
      indices_.set(s.counter, indices_.all(begin + turn * step));
      indices_.forget();
      count(s.body);
    }
    weight_ = outside;
    loop_ = outer_loop;
  }

  // Returns the offsets.
  PerThread count(const Access& access, std::map<int, BlockWork::Bytes>& totals) {
    add_instructions(1);
    if (access.buffer->is_shared()) work_.shared_passes += weight_ * warps() * std::max(1, access.bits / 32);
    if (access.buffer->kind != Variable::Kind::tensor) return indices_.all(0);
    const PerThread active = where(access.test);
    PerThread offsets = indices_.of(access.offset).value_or(indices_.all(0));
    const int parameter = kernel_.symbols.parameter_of(access.buffer);
    const bool is_load = &totals == &work_.loaded;
    BlockWork::Bytes& bytes = totals[parameter];
    for (int first = 0; first < kernel_.threads; first += kWarpSize) {
      PerThread sectors;
      for (int i = first; i < first + kWarpSize; ++i) {
        if (active[i] != 0)
          sectors.push_back(std::abs(offsets[i] % (INT64_MAX / 16)) * byte_count(access.buffer->type) / kSectorBytes);
      }
      bytes.wanted += weight_ * static_cast<double>(sectors.size()) * access.bits / 8;
      std::ranges::sort(sectors);
      sectors.erase(std::unique(sectors.begin(), sectors.end()), sectors.end());
      for (const std::int64_t sector : sectors) {
        int& last = last_loops_[{2 * parameter + (is_load ? 1 : 0), sector}];
        bytes.touched += weight_ * kSectorBytes;
        if (last == 0) bytes.fresh += weight_ * kSectorBytes;
        if (last > first_loop_ && last != loop_) bytes.again += weight_ * kSectorBytes;
        waits_ |= is_load && last == 0;
        last = last == 0 || last >= first_loop_ ? loop_ : last;
      }
    }
    return offsets;
  }

  PerThread where(const Term& test) {
    PerThread active = (test ? indices_.of(test) : std::nullopt).value_or(active_);
    for (int i = 0; i < kernel_.threads; ++i) active[i] &= active_[i];
    return active;
  }

  static int operations(const Term& term) {
    int total = 0;
    walk(term, [&](const Term& part) {
      total +=
          part->kind == Term::Kind::call || part->kind == Term::Kind::infix || part->kind == Term::Kind::select ? 1 : 0;
    });
    return total;
  }

  int warps() const {
    int busy = 0;
    for (auto lanes = active_.begin(); lanes != active_.end(); lanes += kWarpSize)
      busy += std::find(lanes, lanes + kWarpSize, 1) != lanes + kWarpSize ? 1 : 0;
    return busy;
  }
  void add_instructions(int each_thread) {
    work_.instructions += each_thread == 0 ? 0 : weight_ * warps() * each_thread;
  }

  const Kernel& kernel_;
  Indices indices_;
  BlockWork work_;
  PerThread active_;
  double weight_ = 1;  // the turns that the present one stands for
  // Each run of a loop has a number, and so has each block's code outside loops.
  int loops_ = 0, loop_ = 0, first_loop_ = 0;
  llvm::DenseMap<std::pair<int, std::int64_t>, int> last_loops_;  // in which each sector was touched
  bool waits_ = false;                                            // since the last fence
  int words_ = 0;                                                 // likewise
  bool combines_ = false;
  int longest_array_ = 0;
};

}  // namespace

BlockWork count_block_work(const Kernel& kernel, std::int64_t block, const LaunchValues& values) {
  Counter counter(kernel, values);
  if (block > 0) counter.run(block - 1);
  return counter.run(block);
}

}  // namespace frit
