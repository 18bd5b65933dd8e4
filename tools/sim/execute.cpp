#include "tools/sim/execute.h"

#include <fmt/core.h>

#include <cfenv>
#include <memory>

#include "tools/sim/cluster.h"
#include "tools/sim/fault.h"

namespace frit::sim {
namespace {

// A warp that branches this often within one block is taken to be in an endless loop.
constexpr uint32_t kMaxBranches = 1 << 26;
// After this many rounds in which no warp gets past a wait, they are taken to be deadlocked.
constexpr int kMaxIdleRounds = 1024;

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
  enum State : uint8_t {
    kReady,
    kWaiting /* for other lanes */,
    kPolling /* until the warp's next turn */
  } state = kReady;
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
  uint32_t stopped_at = 0;  // the instruction that it last had to wait at
  Dim3 block_id{};
  Warpgroup* warpgroup = nullptr;

  void join(uint32_t pc, LaneMask lanes, Path::State state = Path::kReady) {
    if (lanes == 0) return;
    for (Path& path : paths) {
      if (path.pc != pc) continue;
      path = {pc, path.lanes | lanes};
      return;
    }
    paths.push_back({pc, lanes, state});
  }
  void wake(Path::State state) {
    for (Path& path : paths) {
      if (path.state == state) path.state = Path::kReady;
    }
  }
};

Dim3 coordinates(uint32_t index, const Dim3& shape) {
  return {index % shape[0], index / shape[0] % shape[1], index / shape[0] / shape[1]};
}

class Grid {
 public:
  Grid(const Kernel& kernel, Launch launch, Predecessors predecessors, FritSimCounters& counters)
      : kernel_(kernel),
        launch_(std::move(launch)),
        counters_(counters),
        cluster_(kernel, launch_, counters, std::move(predecessors)),
        warps_(cluster_.blocks * cluster_.warps_per_block),
        constants_(kernel.constants.size()) {
    for (size_t i = 0; i < constants_.size(); ++i) constants_[i].fill(kernel.constants[i]);
    for (int thread = 0; thread < cluster_.warps_per_block * kWarpSize; ++thread) {
      thread_ids_.push_back(coordinates(thread, launch_.block));
    }
    for (int axis = 0; axis < 3; ++axis) clusters_[axis] = launch_.grid[axis] / launch_.cluster[axis];
  }

  Predecessors run() {
    try {
      for (cluster_id_[2] = 0; cluster_id_[2] < clusters_[2]; ++cluster_id_[2]) {
        for (cluster_id_[1] = 0; cluster_id_[1] < clusters_[1]; ++cluster_id_[1]) {
          for (cluster_id_[0] = 0; cluster_id_[0] < clusters_[0]; ++cluster_id_[0]) run_cluster();
        }
      }
      // Otherwise it could end before the kernels before it, and the next one's wait would not cover those.
      require(!launch_.dependent || cluster_.global.has_waited(), kLaunchFailed,
              "dependent launch: no thread runs griddepcontrol.wait");
    } catch (Fault& fault) {
      const Dim3& block = current_warp_->block_id;
      const Dim3& thread =
          thread_ids_[current_warp_->index % cluster_.warps_per_block * kWarpSize + current_warp_->blamed_lane];
      fault.message +=
          fmt::format(" (kernel {}, PTX line {}, block ({}, {}, {}), thread ({}, {}, {}))", kernel_.name,
                      kernel_.code[current_pc_].line, block[0], block[1], block[2], thread[0], thread[1], thread[2]);
      throw;
    }
    return cluster_.global.hand_over();
  }

 private:
  void run_cluster() {
    cluster_.begin();
    living_ = warps_.size();
    idle_rounds_ = 0;
    for (int block = 0; block < cluster_.blocks; ++block) {
      for (int index = 0; index < cluster_.warps_per_block; ++index) run_warp(start(block, index));
    }
    while (living_ > 0) {
      progressed_ = false;
      for (RunningWarp& warp : warps_) {
        if (warp.alive != 0 && warp.awaits == nullptr) run_warp(warp);
      }
      idle_rounds_ = progressed_ ? 0 : idle_rounds_ + 1;
      if (idle_rounds_ > kMaxIdleRounds) report_deadlock();
    }
  }

  [[noreturn]] void report_deadlock() {
    const auto stopped =
        std::find_if(warps_.begin(), warps_.end(), [](const Warp& warp) { return warp.awaits != nullptr; });
    const Mbarrier* stuck = cluster_.mbarriers.find_stuck();
    if (stuck == nullptr) {
      require(stopped != warps_.end(), kLaunchTimeout, "deadlock: no warp gets past its wait");
      blame(*stopped, stopped->stopped_at, kAllLanes);
      fail(kIllegalInstruction, stopped->awaits);
    }
    current_warp_ = &warps_[stuck->waiter];
    current_pc_ = current_warp_->stopped_at;
    std::string message = cluster_.mbarriers.describe_stuck(*stuck);
    if (stopped != warps_.end()) {
      message += fmt::format("; and at PTX line {}, {}", kernel_.code[stopped->stopped_at].line, stopped->awaits);
    }
    fail(kLaunchTimeout, message);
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
      rows[kClusterCountRow + axis].fill(clusters_[axis]);
      rows[kClusterShapeRow + axis].fill(launch_.cluster[axis]);
    }
    rows[kClusterSizeRow].fill(cluster_.blocks);
    rows[kExplicitClusterRow].fill(launch_.explicit_cluster);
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

  RunningWarp& start(int block, int index) {
    RunningWarp& warp = warps_[block * cluster_.warps_per_block + index];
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
                                .global = &cluster_.global,
                                .shared = &cluster_.shared,
                                .counters = &counters_,
                                .cluster = &cluster_,
                                .index = block * cluster_.warps_per_block + index,
                                .block = block};
    const Dim3 in_cluster = block == 0 ? Dim3{} : coordinates(block, launch_.cluster);
    for (int axis = 0; axis < 3; ++axis) {
      warp.block_id[axis] = cluster_id_[axis] * launch_.cluster[axis] + in_cluster[axis];
      warp.write(kBlockIdRow + axis).fill(warp.block_id[axis]);
      Values& ids = warp.write(kThreadIdRow + axis);
      for (int lane = 0; lane < kWarpSize; ++lane) ids[lane] = thread_ids_[index * kWarpSize + lane][axis];
    }
    warp.write(kWarpIdRow).fill(index);
    if (kernel_.reads_cluster_registers) {
      for (int axis = 0; axis < 3; ++axis) {
        warp.write(kClusterIdRow + axis).fill(cluster_id_[axis]);
        warp.write(kBlockInClusterRow + axis).fill(in_cluster[axis]);
      }
      warp.write(kBlockRankRow).fill(block);
    }
    warp.alive = warp.launched = static_cast<LaneMask>(low_bits(volume(launch_.block) - index * kWarpSize));
    warp.paths = {{0, warp.launched}};
    warp.branches = 0;
    warp.warpgroup = kernel_.fragments.empty() ? nullptr : &cluster_.warpgroup_of(warp);
    return warp;
  }

  void blame(RunningWarp& warp, uint32_t pc, LaneMask lanes) {
    current_warp_ = &warp;
    current_pc_ = pc;
    warp.blamed_lane = *Lanes{lanes};
  }

  // Returns when the warp has ended, or must wait for another.
  void run_warp(RunningWarp& warp) {
    warp.wake(Path::kPolling);
    yielded_ = false;
    while (true) {
      run_paths(warp);
      if (warp.alive == 0) break;
      const auto polls = [](const Path& path) { return path.state == Path::kPolling; };
      if (yielded_ || std::any_of(warp.paths.begin(), warp.paths.end(), polls)) return;
      // The last warp to come waits for its turn too, so that warps leave a barrier in order.
      if (step_barrier(warp).acquires || warp.awaits != nullptr) return;
    }
    spare_storage_.push_back(std::move(warp.storage));
    --living_;
    progressed_ = true;
    cluster_.exit(warp);
  }

  void run_paths(RunningWarp& warp) {
    const auto rank = [&](const Path& path) {
      return path.state == Path::kReady ? kernel_.code[path.pc].rank : UINT32_MAX;
    };
    const auto earlier = [&](const Path& a, const Path& b) { return rank(a) < rank(b); };
    while (!warp.paths.empty() && !yielded_) {
      const auto first = std::min_element(warp.paths.begin(), warp.paths.end(), earlier);
      if (first->state != Path::kReady) break;
      const Path path = *first;
      warp.paths.erase(first);
      uint32_t next_rank = UINT32_MAX;
      for (const Path& other : warp.paths) next_rank = std::min(next_rank, rank(other));
      run_path(warp, path, next_rank);
    }
  }

  // Every path waits, so they must be one, at a barrier.
  const Instruction& step_barrier(RunningWarp& warp) {
    for (const Path& path : warp.paths) {
      if (kernel_.code[path.pc].flow == Flow::kBarrier) continue;
      blame(warp, path.pc, path.lanes);
      fail(kIllegalInstruction, "divergent warp instruction: lanes in its mask never reach it");
    }
    const Path path = warp.paths.front();
    const Instruction& in = kernel_.code[path.pc];
    blame(warp, path.pc, path.lanes);
    require(path.lanes == (in.allows_exited_lanes ? warp.alive : warp.launched), kIllegalInstruction,
            "divergent barrier: only part of a warp reaches it");
    warp.paths.front() = {path.pc + 1, path.lanes};
    warp.stopped_at = path.pc;
    count(path.lanes);
    progressed_ = true;
    in.run(warp, in, path.lanes);
    return in;
  }

  // A wait returns false only when no other warp can move, so spinning is neither run nor counted.
  void step_poll(RunningWarp& warp, uint32_t pc, LaneMask lanes) {
    if (lanes == 0) return;
    const Instruction& in = kernel_.code[pc];
    in.run(warp, in, lanes);
    const LaneMask passed = lanes & warp.lanes_where(in.operands[0], false);
    if (passed != 0) {
      count(passed);
      progressed_ = true;
      warp.join(pc + 1, passed);
    }
    if (passed == lanes) return;
    warp.stopped_at = pc;
    yielded_ = idle_rounds_ == 0;
    warp.join(yielded_ ? pc : pc + 1, lanes & ~passed, Path::kPolling);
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
        if (warp.warpgroup != nullptr) warp.warpgroup->check_registers(*in);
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
    if (in.flow <= Flow::kExit) count(path.lanes);
    if (warp.warpgroup != nullptr && lanes != 0) warp.warpgroup->check_registers(in);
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
        warp.wake(Path::kWaiting);  // they may have been waiting for these lanes
        break;
      case Flow::kWarpSync: step_warp_sync(warp, path.pc, lanes); break;
      case Flow::kPoll: step_poll(warp, path.pc, lanes); break;
      default: warp.join(path.pc, lanes, Path::kWaiting);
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
    warp.join(pc, lanes & ~done, Path::kWaiting);
  }

  const Kernel& kernel_;
  Launch launch_;
  FritSimCounters& counters_;
  Cluster cluster_;
  std::vector<RunningWarp> warps_;
  std::vector<Values> constants_;
  std::vector<Dim3> thread_ids_;
  std::vector<std::unique_ptr<Storage>> spare_storage_;
  Dim3 clusters_{};
  Dim3 cluster_id_{};
  size_t living_ = 0;  // warps
  int idle_rounds_ = 0;
  bool progressed_ = false;  // in this round
  bool yielded_ = false;     // the running warp gives up its turn
  const RunningWarp* current_warp_ = nullptr;
  uint32_t current_pc_ = 0;
};

}  // namespace

Predecessors execute(const Kernel& kernel, Launch launch, Predecessors predecessors, FritSimCounters& counters) {
  const DefaultFloatEnvironment environment;
  ++counters.launches;
  return Grid(kernel, std::move(launch), std::move(predecessors), counters).run();
}

}  // namespace frit::sim
