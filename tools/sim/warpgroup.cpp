#include "tools/sim/warpgroup.h"

#include "tools/sim/cluster.h"
#include "tools/sim/fault.h"

namespace frit::sim {
namespace {

constexpr char kInFlight[] = "wgmma in flight: one of its registers is used before wgmma.wait_group";
constexpr char kUnfenced[] = "missing wgmma.fence: none lies between a wgmma and the last other use of its registers";
constexpr char kDivergent[] = "divergent warpgroup: its four whole warps do not all reach the same instruction";

bool is_variable(Row row) { return row >= kFirstFreeRow && row < kConstantRow; }

}  // namespace

void Warpgroup::begin(uint32_t rows, int registers) {
  *this = {};
  uses_.resize(rows);
  this->registers = registers;
}

bool Warpgroup::meet(Warp& warp, const Instruction& in, LaneMask lanes) {
  // Triton gives the warps of one group separate but equal setmaxnregs.
  const bool same =
      arrived_ == 0 || meeting_ == &in || (!in.aligned && in.run == meeting_->run && in.count == meeting_->count);
  require(lanes == kAllLanes && same, kIllegalInstruction, kDivergent);
  meeting_ = &in;
  warps_[warp.index % warp.cluster->warps_per_block % kWarps] = &warp;
  warp.awaits = kDivergent;
  if (++arrived_ < kWarps) return false;
  arrived_ = 0;
  for (Warp* each : warps_) each->awaits = nullptr;
  return true;
}

// ptxas can put off a write to a register of A until after the wait, if that comes before the new value is needed.
// Triton relies on it, so only the next wgmma to read the register is a fault.
void Warpgroup::touch(Row row) {
  if (!is_variable(row)) return;
  RegisterUse& use = uses_[row];
  require(!in_flight(use) || use.columns == 0, kLaunchFailed, kInFlight);
  use.touched = fences_;
  use.changed = true;
}

// Compilers copy registers freely in PTX, and ptxas removes the copies. So a mov only passes the hazard on.
void Warpgroup::check_move(const Instruction& in) {
  RegisterUse source;
  for (int i = in.moved; i <= in.count; ++i) {
    if (is_variable(in.operands[i]) && !in_flight(source)) source = uses_[in.operands[i]];
  }
  for (int i = 0; i < in.moved; ++i) {
    if (!is_variable(in.operands[i])) continue;
    RegisterUse& result = uses_[in.operands[i]];
    if (in_flight(source) || !in_flight(result)) {
      result = source;
    } else {
      require(result.columns == 0, kLaunchFailed, kInFlight);
      result.changed = true;
    }
  }
}

void Warpgroup::check_registers(const Instruction& in) {
  if (in.moved != 0) {
    check_move(in);
    return;
  }
  for (const Row row : in.operands) touch(row);
  for (const Row row : {in.second_result, in.address.base, in.source_address.base}) touch(row);
}

void Warpgroup::issue(std::span<const Row> accumulators, std::span<const Row> multiplicand, int columns,
                      std::vector<Place> read) {
  const auto claim = [&](std::span<const Row> rows, int role) {
    for (const Row row : rows) {
      if (!is_variable(row)) continue;
      RegisterUse& use = uses_[row];
      require(use.touched < fences_, kLaunchFailed, kUnfenced);
      // Products of one shape may follow each other into the same accumulators, and any may share an A.
      require(!in_flight(use) || (use.columns == role && !use.changed), kLaunchFailed, kInFlight);
      use.group = committed_ + 1;
      use.columns = role;
      use.changed = false;
    }
  };
  claim(multiplicand, 0);
  claim(accumulators, columns);
  products_.push_back({committed_ + 1, std::move(read)});
}

// The wait of any one warp covers the reads of all four: CUTLASS lets a single thread release a stage.
void Warpgroup::wait(uint32_t pending, Clocks& clocks, SharedMemory& shared) {
  completed_ = std::max(completed_, committed_ - std::min(pending, committed_));
  if (agent_ < 0) agent_ = clocks.add_agent();
  Clock done;
  const Visit visit = clocks.complete(agent_, done);
  for (; !products_.empty() && products_.front().group <= completed_; products_.pop_front()) {
    for (const Place place : products_.front().read) shared.end_read(place, visit);
  }
  for (const Warp* warp : warps_) clocks.acquire(warp->index, done);
}

}  // namespace frit::sim
