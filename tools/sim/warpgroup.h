// Four consecutive warps, with the wgmmas that they have in flight.
#pragma once

#include <deque>

#include "tools/sim/machine.h"
#include "tools/sim/shared_memory.h"

namespace frit::sim {

class Warpgroup {
 public:
  static constexpr int kWarps = 4;

  // `registers` is the most that a thread can start with, or 0 if the kernel does not say.
  void begin(uint32_t rows, int registers);

  // Stops the warp until the whole group is at this instruction. Returns true for the last warp, which must run it.
  bool meet(Warp& warp, const Instruction& in, LaneMask lanes);
  std::span<Warp* const, kWarps> warps() const { return warps_; }

  // Checks the registers of any instruction but a wgmma.
  void check_registers(const Instruction& in);

  void fence() { ++fences_; }
  // Puts a product in flight. `columns` tells its shape from others, and `read` is its operands in shared memory.
  void issue(std::span<const Row> accumulators, std::span<const Row> multiplicand, int columns,
             std::vector<Place> read);
  void commit() { ++committed_; }
  // Completes all but the `pending` latest groups.
  void wait(uint32_t pending, Clocks& clocks, SharedMemory& shared);

  // setmaxnreg
  int registers = 0;
  int wanted_registers = 0;  // unless 0, the group waits for them
  bool registers_set = false;

 private:
  struct RegisterUse {
    uint32_t group = 0;    // of the last wgmma that used it, counting from 1
    uint32_t touched = 0;  // how many fences came before its last other use
    int columns = 0;       // of that wgmma; 0 if the register was part of A
    bool changed = false;  // since that wgmma
  };
  struct Product {
    uint32_t group;
    std::vector<Place> read;
  };

  bool in_flight(const RegisterUse& use) const { return use.group > completed_; }
  void touch(Row row);
  void check_move(const Instruction& in);

  std::array<Warp*, kWarps> warps_{};
  const Instruction* meeting_ = nullptr;
  int arrived_ = 0;
  int agent_ = -1;
  std::vector<RegisterUse> uses_;
  std::deque<Product> products_;
  uint32_t fences_ = 0;
  uint32_t committed_ = 0;
  uint32_t completed_ = 0;
};

}  // namespace frit::sim
