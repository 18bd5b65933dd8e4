#pragma once

#include <array>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <variant>

#include "codegen/symbols.h"

// One kernel as the statements that each of its threads runs. Every choice of instruction, width and memory space has
// been made, so that printing it decides nothing.
namespace frit::kir {

// One instruction's bytes of memory. The buffer's kind is the memory space.
struct Access {
  enum class Kind : std::uint8_t {
    aligned,
    bytewise,  // the address may be unaligned
    relaxed,   // a store that another thread's may meet at the same address
    exact,     // a load of shared memory that must not be widened or made early: what lies beside it may be unwritten
    nibbles,   // less than a word of e2m1, whose offset counts in nibbles
    contended_nibbles,  // likewise, while other threads store the rest of the word
  };

  const Variable* buffer;
  Term offset;  // in the buffer's elements
  int bits;
  Term test;  // a load gives zeros where it fails, and a store does nothing
  Kind kind = Kind::aligned;
};

struct Statement;
using Block = std::list<Statement>;

// A variable in registers or shared memory, with its elements if they are given.
struct Declare {
  const Variable* variable;
  std::vector<Term> values;
  bool is_index = false;  // it names a part of an address or a test
};

// Sets each element or word of the variable to `value`, in which each() is its position.
struct ForEach {
  const Variable* variable;
  Term value;
  bool declares = true;
};

struct Assign {
  Term target;
  Term value;
};

// A device function that changes the arrays that it is given.
struct Call {
  Term call;
};

// Declares a variable of words, and fills it.
struct Load {
  struct Piece {
    Access access;
    int word;
  };

  const Variable* variable;
  std::vector<Piece> pieces;
  bool may_hoist = false;  // it would find the same bytes at any earlier time
};

struct Store {
  Access access;
  std::vector<Term> words;
};

// Combines each element of an array among the lanes that differ in `lanes`. All of them get the result.
struct Shuffle {
  const Variable* variable;
  std::uint32_t lanes;
  Term combine;
  std::string intrinsic;  // if set, this does it in one instruction
};

struct Barrier {
  bool whole_block;  // or only the warp
};

// Starts a copy of 16 bytes to an offset in dynamic shared memory.
struct CopyAsync {
  Term to;
  Access from;
};
struct CommitCopies {};
struct WaitCopies {
  int pending;  // committed groups that may still be on their way
};

// ldmatrix.x4: four words of a fragment, from the offset in dynamic shared memory that each lane gives for one row.
struct LoadMatrix {
  const Variable* variable;
  int word;
  Term from;
  bool transposed;
};

// Adds the products of the fragments to a warp's accumulators, one instruction for each pair of their tiles.
struct Mma {
  std::string instruction;
  const Variable* accumulators;
  const Variable* left;
  const Variable* right;
  int row_tiles;
  int column_tiles;
  int k = 0;  // if not 0, there is no instruction: each thread has this many elements of each of its lines
};

// Starts a copy of a box of a tensor to an address in shared memory. Its bytes count towards the mbarrier's phase.
struct CopyBox {
  int map;  // among the kernel's
  Term to;
  Term barrier;
  std::vector<Term> corner;
  int blocks;  // of the cluster, which each get it
};

// Starts a wgmma, over 32 bytes of K.
struct WarpgroupMma {
  const Variable* accumulators;  // half as many as the columns
  std::array<DType, 2> types;
  std::array<bool, 2> transposed;
  std::array<Term, 2> descriptors;  // their low words
  bool adds;                        // or else it replaces the accumulators
  bool from_registers = false;      // the first descriptor is the address of four words of a fragment instead
};

struct Loop {
  // Loops with one counter go over the same row, and may keep what they load for each other.
  struct RowCache {
    Expr counter;
    Expr trips;
    std::int64_t bytes_per_trip;
  };

  const Variable* counter;
  Term begin;
  Term end;
  Term step;  // null for 1
  bool unrolled = false;
  std::optional<RowCache> row_cache;
  Term most;  // for the cost model, where data decide the end
  Block body;
};

struct If {
  Term test;
  Block body;
  bool is_rare = false;
};

struct Return {};

// hoist_loads() moves nothing above this.
struct Fence {
  std::string comment;
};

struct Statement : std::variant<Declare, ForEach, Assign, Call, Load, Store, Shuffle, Barrier, CopyAsync, CommitCopies,
                                WaitCopies, LoadMatrix, Mma, CopyBox, WarpgroupMma, Loop, If, Return, Fence> {
  using variant::variant;

  template <class T>
  T* as() {
    return std::get_if<T>(this);
  }
  template <class T>
  const T* as() const {
    return std::get_if<T>(this);
  }
  template <class Visitor>
  decltype(auto) visit(Visitor&& visitor) const {
    return std::visit(std::forward<Visitor>(visitor), static_cast<const variant&>(*this));
  }

  // Each is null, or empty, if the statement has none. The terms in a body are not among them.
  const Variable* declared() const;
  Block* body();
  const Block* body() const { return const_cast<Statement*>(this)->body(); }
  std::vector<Term*> terms();
  // Those that it reads or changes, in its terms and beside them.
  std::vector<const Variable*> variables() const;
};

// Which elements of each tensor the threads of one fusion group touch, to tell whether it may work in place.
struct Footprint {
  struct Use {
    std::set<Fingerprint> points;
    int time = 0;         // of the last read, or the first write
    bool shared = false;  // of a write: other threads work out the same elements
  };

  std::map<int, Use> reads;  // by parameter
  std::map<int, Use> writes;

  // Whether each thread reads of `read` only what it writes of `written`, before it does.
  bool is_private(int read, int written) const;
};

struct Kernel {
  Symbols symbols;
  std::string name;
  std::string description;
  DType index_type = i32;
  int threads = 0;
  int min_blocks = 0;        // that must fit a multiprocessor together; 0 leaves that to the assembler
  bool loads_first = false;  // as in ScheduleConfig
  Expr blocks;
  Expr dynamic_shared_bytes;
  int max_dynamic_shared_bytes = 0;  // a bound on it, if it is no constant
  const Variable* thread = nullptr;  // its number in the block
  const Variable* dynamic_shared = nullptr;
  Block body;
  std::vector<Footprint> footprints;
  int cluster_blocks = 1;  // as in KernelLaunch
  bool dependent_launch = false;
  int producer_threads = 0;  // they follow `threads`, only copy, and take no part in a Barrier
  std::vector<std::pair<int, TensorMap>> tensor_maps;  // each with its tensor's parameter

  KernelLaunch launch() const;
};

// An internal error unless the kernel is ready to print: each variable is declared before its uses and in their scope,
// each constant position is in range, each access has a width that exists, and no index is left symbolic.
void verify(const Kernel& kernel);

std::string to_string(const Kernel& kernel);

}  // namespace frit::kir
