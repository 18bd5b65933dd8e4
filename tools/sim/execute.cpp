#include "tools/sim/execute.h"

#include <fmt/core.h>

#include <cfenv>
#include <memory>

#include "tools/sim/fault.h"
#include "tools/sim/global_memory.h"
#include "tools/sim/machine.h"
#include "tools/sim/shared_memory.h"

namespace frit::sim {
namespace {

// A warp that branches this often within one block is taken to be in an endless loop.
constexpr uint32_t kMaxBranches = 1 << 26;

// The caller may have changed the rounding mode, or be flushing subnormals.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

// Lanes that are at the same instruction.
struct Path {
  uint32_t pc;
  LaneMask lanes;
  bool waiting = false;
};

struct Storage {
  std::vector<Values> registers;
  std::vector<uint8_t> frames;
};

struct RunningWarp : Warp {
  std::unique_ptr<Storage> storage;
  std::vector<Path> paths;
  LaneMask launched = 0;
  LaneMask alive = 0;
  uint32_t branches = 0;

  void join(uint32_t pc, LaneMask lanes, bool waiting = false) {
    if (lanes == 0) return;
    for (Path& path : paths) {
      if (path.pc != pc) continue;
      path = {pc, path.lanes | lanes, false};
      return;
    }
    paths.push_back({pc, lanes, waiting});
  }
};

class Grid {
 public:
  Grid(const Kernel& kernel, Launch launch, FritSimCounters& counters)
      : kernel_(kernel),
        launch_(std::move(launch)),
        counters_(counters),
        threads_(launch_.block[0] * launch_.block[1] * launch_.block[2]),
        warps_((threads_ + kWarpSize - 1) / kWarpSize),
        constants_(kernel.constants.size()),
        global_(launch_.device, counters),
        shared_(kernel, launch_.dynamic_shared_bytes, static_cast<int>(warps_.size())) {
    for (size_t i = 0; i < constants_.size(); ++i) constants_[i].fill(kernel.constants[i]);
    for (uint32_t thread = 0; thread < warps_.size() * kWarpSize; ++thread) {
      const Dim3& size = launch_.block;
      thread_ids_.push_back({thread % size[0], thread / size[0] % size[1], thread / size[0] / size[1]});
    }
  }

  void run() {
    try {
      for (block_[2] = 0; block_[2] < launch_.grid[2]; ++block_[2]) {
        for (block_[1] = 0; block_[1] < launch_.grid[1]; ++block_[1]) {
          for (block_[0] = 0; block_[0] < launch_.grid[0]; ++block_[0]) run_block();
        }
      }
    } catch (Fault& fault) {
      const Dim3& thread = thread_ids_[current_warp_->index * kWarpSize + current_warp_->blamed_lane];
      fault.message +=
          fmt::format(" (kernel {}, PTX line {}, block ({}, {}, {}), thread ({}, {}, {}))", kernel_.name,
                      kernel_.code[current_pc_].line, block_[0], block_[1], block_[2], thread[0], thread[1], thread[2]);
      throw;
    }
  }

 private:
  void run_block() {
    global_.begin_block();
    shared_.begin_block();
    for (size_t index = 0; index < warps_.size(); ++index) {
      start(warps_[index], static_cast<int>(index));
      run_warp(warps_[index]);
    }
    while (pass_barrier()) {
      for (RunningWarp& warp : warps_) {
        if (warp.alive != 0) run_warp(warp);
      }
    }
  }

  std::unique_ptr<Storage> new_storage() const {
    auto storage = std::make_unique<Storage>();
    Values poison;
    poison.fill(uint64_t{kPoison} * 0x0101010101010101);
    std::vector<Values>& rows = storage->registers;
    rows.assign(kernel_.rows, poison);
    for (int axis = 0; axis < 3; ++axis) {
      rows[kBlockSizeRow + axis].fill(launch_.block[axis]);
      rows[kGridSizeRow + axis].fill(launch_.grid[axis]);
    }
    rows[kDynamicSharedSizeRow].fill(launch_.dynamic_shared_bytes);
    for (int lane = 0; lane < kWarpSize; ++lane) {
      rows[kLaneIdRow][lane] = lane;
      rows[kLaneMaskEqRow][lane] = uint64_t{1} << lane;
      rows[kLaneMaskLtRow][lane] = low_bits(lane);
      rows[kLaneMaskLeRow][lane] = low_bits(lane + 1);
      rows[kLaneMaskGtRow][lane] = ~low_bits(lane + 1);
      rows[kLaneMaskGeRow][lane] = ~low_bits(lane);
    }
    return storage;
  }

  void start(RunningWarp& warp, int index) {
    // A finished warp's storage is used again, so a kernel without barriers keeps one set of registers in the cache.
    if (spare_storage_.empty()) spare_storage_.push_back(new_storage());
    warp.storage = std::move(spare_storage_.back());
    spare_storage_.pop_back();
    warp.storage->frames.assign(size_t{kernel_.frame_bytes} * kWarpSize, kPoison);
    static_cast<Warp&>(warp) = {.registers = warp.storage->registers.data(),
                                .constants = constants_.data(),
                                .frames = warp.storage->frames.data(),
                                .frame_bytes = kernel_.frame_bytes,
                                .parameters = launch_.parameters,
                                .global = &global_,
                                .shared = &shared_,
                                .counters = &counters_,
                                .index = index};
    for (int axis = 0; axis < 3; ++axis) {
      warp.write(kBlockIdRow + axis).fill(block_[axis]);
      Values& ids = warp.write(kThreadIdRow + axis);
      for (int lane = 0; lane < kWarpSize; ++lane) ids[lane] = thread_ids_[index * kWarpSize + lane][axis];
    }
    warp.write(kWarpIdRow).fill(index);
    warp.alive = warp.launched = static_cast<LaneMask>(low_bits(threads_ - index * kWarpSize));
    warp.paths = {{0, warp.launched}};
    warp.branches = 0;
  }

  void blame(RunningWarp& warp, uint32_t pc, LaneMask lanes) {
    current_warp_ = &warp;
    current_pc_ = pc;
    warp.blamed_lane = *Lanes{lanes};
  }

  // Returns when every lane has exited or waits at a barrier.
  void run_warp(RunningWarp& warp) {
    const auto rank = [&](const Path& path) { return path.waiting ? UINT32_MAX : kernel_.code[path.pc].rank; };
    const auto earlier = [&](const Path& a, const Path& b) { return rank(a) < rank(b); };
    while (!warp.paths.empty()) {
      const auto first = std::min_element(warp.paths.begin(), warp.paths.end(), earlier);
      if (first->waiting) break;
      const Path path = *first;
      warp.paths.erase(first);
      uint32_t next_rank = UINT32_MAX;
      for (const Path& other : warp.paths) next_rank = std::min(next_rank, rank(other));
      run_path(warp, path, next_rank);
    }
    for (const Path& path : warp.paths) {
      if (kernel_.code[path.pc].flow == Flow::kBarrier) continue;
      blame(warp, path.pc, path.lanes);
      fail(kIllegalInstruction, "divergent warp instruction: lanes in its mask never reach it");
    }
    if (warp.alive == 0) spare_storage_.push_back(std::move(warp.storage));
  }

  static LaneMask guarded(const Warp& warp, const Instruction& in, LaneMask lanes) {
    return in.guard == kSinkRow ? lanes : lanes & warp.lanes_where(in.guard, in.guard_negated);
  }

  void count(LaneMask lanes, uint64_t instructions = 1) {
    counters_.warp_instructions += instructions;
    counters_.thread_instructions += instructions * std::popcount(lanes);
  }

  // Runs straight-line code until it reaches `next_rank`, where another path is, or takes one step of control flow.
  void run_path(RunningWarp& warp, const Path& path, uint32_t next_rank) {
    static constexpr int kHostRounding[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    blame(warp, path.pc, path.lanes);
    if (kernel_.code[path.pc].flow != Flow::kNext) {
      step_control(warp, path);
      return;
    }
    const Instruction* in = &kernel_.code[path.pc];
    do {
      if (const LaneMask lanes = guarded(warp, *in, path.lanes)) {
        if (in->host_rounding) std::fesetround(kHostRounding[static_cast<int>(in->rounding)]);
        in->run(warp, *in, lanes);
        if (in->host_rounding) std::fesetround(FE_TONEAREST);
      }
      ++current_pc_;
      ++in;
    } while (in->flow == Flow::kNext && in->rank < next_rank);
    count(path.lanes, current_pc_ - path.pc);
    warp.join(current_pc_, path.lanes);
  }

  void step_control(RunningWarp& warp, const Path& path) {
    const Instruction& in = kernel_.code[path.pc];
    const LaneMask lanes = guarded(warp, in, path.lanes);
    warp.join(path.pc + 1 + (in.flow == Flow::kIndexedBranch ? in.count : 0), path.lanes & ~lanes);
    if (in.flow != Flow::kWarpSync && in.flow != Flow::kBarrier) count(path.lanes);
    switch (in.flow) {
      case Flow::kBranch:
        require(++warp.branches < kMaxBranches, kLaunchTimeout, "endless loop: a warp branched 2^26 times");
        warp.join(in.target, lanes);
        break;
      case Flow::kIndexedBranch:
        for (const int lane : Lanes{lanes}) {
          const auto index = static_cast<uint32_t>(warp.read(in.operands[0])[lane]);
          warp.blamed_lane = lane;
          require(index < static_cast<uint32_t>(in.count), kIllegalInstruction, "branch index out of range");
          warp.join(path.pc + 1 + index, 1U << lane);
        }
        break;
      case Flow::kExit:
        warp.alive &= ~lanes;
        for (Path& other : warp.paths) other.waiting = false;  // they may have been waiting for these lanes
        break;
      case Flow::kWarpSync: step_warp_sync(warp, path.pc, lanes); break;
      default: warp.join(path.pc, lanes, true);
    }
  }

  // Each group of lanes that name one another goes ahead once all of its living members are here.
  void step_warp_sync(RunningWarp& warp, uint32_t pc, LaneMask lanes) {
    const Instruction& in = kernel_.code[pc];
    const Values& masks = warp.read(in.members);
    LaneMask done = 0;
    for (LaneMask left = lanes; left != 0;) {
      warp.blamed_lane = *Lanes{left};
      const auto members = static_cast<LaneMask>(masks[warp.blamed_lane]);
      require((members >> warp.blamed_lane & 1) != 0, kIllegalInstruction,
              "divergent warp instruction: a lane is not in its own mask");
      const LaneMask group = members & warp.alive;
      left &= ~group;
      if ((group & ~lanes) != 0) continue;
      for (const int lane : Lanes{group}) {
        require(static_cast<LaneMask>(masks[lane]) == members, kIllegalInstruction,
                "divergent warp instruction: lanes that name each other have different masks");
      }
      in.run(warp, in, group);
      done |= group;
    }
    if (done != 0) count(done);
    counters_.shuffles += done != 0 && in.exchanges;
    warp.join(pc + 1, done);
    warp.join(pc, lanes & ~done, true);
  }

  // Returns false if every warp has finished.
  bool pass_barrier() {
    std::optional<uint32_t> pc;
    uint64_t arrived = 0;
    uint64_t votes = 0;
    for (RunningWarp& warp : warps_) {
      if (warp.alive == 0) continue;
      const Path& path = warp.paths.front();
      blame(warp, path.pc, path.lanes);
      require(path.lanes == warp.launched, kIllegalInstruction, "divergent barrier: only part of a warp reaches it");
      require(pc.value_or(path.pc) == path.pc, kIllegalInstruction, "divergent barrier: warps wait at different ones");
      pc = path.pc;
      const Instruction& in = kernel_.code[path.pc];
      arrived += std::popcount(path.lanes);
      votes += std::popcount(path.lanes & warp.lanes_where(in.operands[2], in.predicate_negated));
    }
    if (!pc) return false;
    const Instruction& in = kernel_.code[*pc];
    const uint64_t result = in.mode == kCountBarrier ? votes : in.mode == kAllBarrier ? votes == arrived : votes != 0;
    for (RunningWarp& warp : warps_) {
      if (warp.alive == 0) continue;
      warp.write(in.operands[0]).fill(result);
      warp.paths = {{*pc + 1, warp.alive}};
      count(warp.alive);
      ++counters_.barriers;
    }
    shared_.synchronise_block();
    return true;
  }

  const Kernel& kernel_;
  Launch launch_;
  FritSimCounters& counters_;
  uint32_t threads_;
  std::vector<RunningWarp> warps_;
  std::vector<Values> constants_;
  std::vector<Dim3> thread_ids_;
  std::vector<std::unique_ptr<Storage>> spare_storage_;
  GlobalMemory global_;
  SharedMemory shared_;
  Dim3 block_{};
  const RunningWarp* current_warp_ = nullptr;
  uint32_t current_pc_ = 0;
};

}  // namespace

void execute(const Kernel& kernel, Launch launch, FritSimCounters& counters) {
  const DefaultFloatEnvironment environment;
  ++counters.launches;
  Grid(kernel, std::move(launch), counters).run();
}

}  // namespace frit::sim
