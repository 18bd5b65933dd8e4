#pragma once

#include <array>
#include <cstdint>

#include "frit/dtype.h"
#include "support/json.h"

namespace frit {

// How a block multiplies. A *line* is a row of the first operand or a column of the second. Each pair here has the
// first operand's value, then the second's.
struct MatmulConfig {
  struct Operand {
    DType type = f32;        // in which it is multiplied
    bool along_k = true;     // threads read it along K, and not across the lines
    int vector = 1;          // the elements that a thread loads at once
    bool async = false;      // it is copied to shared memory as it is, with no thread waiting for it
    bool multicast = false;  // the two blocks of a cluster need the same lines of it, and each copies half for both

    bool operator==(const Operand&) const = default;
  };

  std::array<Operand, 2> operands;
  std::array<int, 2> tile{};   // lines
  std::array<int, 2> warps{};  // that share those lines out
  int k_warps = 1;             // that share K out
  int k_step = 0;
  int stages = 0;  // the steps that shared memory holds; with 0, operands go straight from memory to the tensor cores
  int band = 1;    // blocks that run together take this many rows of tiles, so that their operands stay in the L2 cache
  // The work after the matmul is done in the accumulators' own layout. Otherwise the tile crosses shared memory, to a
  // layout whose loads and stores are whole vectors.
  // In registers, the config's `unroll` is the slices in which a thread does that work, and a `vector` above 1 has
  // neighbouring lanes trade narrow results until each can store 16 bytes.
  bool result_in_registers = false;
  // Four more warps fill the stages with tensor copies, these multiply by wgmma, and each block takes many tiles.
  bool warpgroups = false;

  int cluster() const { return operands[0].multicast || operands[1].multicast ? 2 : 1; }

  bool operator==(const MatmulConfig&) const = default;
};

// How a block runs a chain: see chains.h.
struct ChainConfig {
  int row_warps = 1;
  int column_warps = 1;  // that have the same rows and scores, and each a part of a wide product's columns
  int step = 0;
  int stages = 0;
  bool warpgroups = false;  // four more warps fill the stages, and these multiply by wgmma

  int rows() const { return 16 * row_warps; }

  bool operator==(const ChainConfig&) const = default;
};

// Every choice about a fusion group that affects only speed. apply() refuses a config that does not suit the group, and
// any that it accepts gives right results. Counts of threads and of a vector's elements are powers of two.
struct ScheduleConfig {
  enum class Kind : std::uint8_t {
    pointwise,  // there is no inner axis, and threads walk the outer ones as one line
    transpose,  // likewise, but inputs that are dense along another axis are loaded along that one
    rows,       // neighbouring threads share a tile, and vectors run along its last inner axis
    columns,    // neighbouring threads have neighbouring tiles, and so do a vector's elements
    matmul,
    chain,
  };

  Kind kind = Kind::pointwise;
  int threads = 128;  // of a block
  int vector = 1;     // the elements of one access
  int unroll = 1;     // the vectors, or the tiles, that a thread takes along the outer axes

  bool loads_first = false;  // no load's result is used until all of its stage have started, at the cost of registers

  // For rows and columns.
  int tile_threads = 1;    // that share a tile
  int lanes_across = 1;    // of columns: the lanes that go to different tiles, before any share one
  int dense_lanes = 0;     // of columns: if not 0, only so many lanes go along the dense axis, and the rest across it
  int run = 1;             // of columns: the neighbours down a column that a thread takes
  int max_unrolled = 64;   // a thread that would hold more elements than this loops instead,
  int loop_elements = 32;  // and takes about this many in each turn
  bool serial = false;     // each thread loops alone over the axes that the main reduction combines
  bool peel = false;  // of rows: a loop's vectors start at the row's first whole sector, and its ends are done apart
  int cluster = 1;    // of rows: the blocks that share a row, and combine their results
  bool share_loops = true;   // stages that can do so go through one loop together
  bool reload = false;       // after a collective op, tensors are loaded again and not kept in registers
  bool cache_row = false;    // what one loop over a row loads waits in shared memory for the next
  int tiny_axis = 4;         // a value's axes that the main domain lacks stay in one thread if they are this short
  int max_gathered = 4096;   // a gather finds a source of up to this many elements in shared memory
  bool early_loads = false;  // loads start before the collective ops of earlier stages, at the cost of registers

  // For transposes.
  int tile = 64;  // along the axis on which the sources are dense
  int tile_across = 64;
  int source_vector = 1;

  MatmulConfig matmul;
  ChainConfig chain;

  bool operator==(const ScheduleConfig&) const = default;
};

// An object with the fields that matter for the config's kind.
Json to_json(const ScheduleConfig& config);
// The fields of `to` that differ.
Json changes_between(const ScheduleConfig& from, const ScheduleConfig& to);
// The config with the fields that `changes` has replaced. An input error for a field or a value that is not known.
ScheduleConfig with_changes(ScheduleConfig config, const Json& changes);

}  // namespace frit
