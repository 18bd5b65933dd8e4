#pragma once

#include <cstdint>

#include "compiler/target.h"
#include "ir/shape_env.h"

// The numbers behind a schedule, apart from its mechanism. Any values here give right results; these are for speed.
namespace frit::rules {

inline constexpr int kBlockThreads = 128;
inline constexpr int kMaxRowThreads = 512;
inline constexpr int kMaxRowInRegisters = 16384;
inline constexpr int kSharedBytes = 40 * 1024;  // of the 48 KiB that every chip gives without being asked

// A row cache may take all of a block's shared memory but this.
inline constexpr int kSharedBesideRowCache = 3 * 1024;
inline int row_cache_limit(const Target& target) { return target.shared_bytes - kSharedBesideRowCache; }

// A reduction along a slow axis: 8 lanes read a line of 128 bytes, and the rest of the block shares out the rows.
inline constexpr int kColumnThreads = 256;
inline constexpr int kColumnLaneBits = 3;
inline constexpr int kShortColumn = 32;  // up to here a thread takes a column alone

inline constexpr int kTransposeThreads = 256;
inline constexpr int kTransposeTile = 64;
inline constexpr int kMinTransposeExtent = 16;

// A factor this small stays in one thread's registers: shuffles would cost more than they save.
inline constexpr int kTinyFactor = 4;
// Up to this many elements, one block is quicker than several launches.
inline constexpr int kSmallTensor = 1024;
// Equal parts of a concatenation go to one thread if their length is a multiple of this.
inline constexpr int kMinConcatenatedPart = 8;
inline constexpr int kMaxHeadSize = 256;
// The most elements of a tile that a gather may find in shared memory.
inline constexpr int kMaxStagedElements = 4096;

// With fewer tiles than multiprocessors, a reduction longer than this is shared among blocks. The limit is higher
// where its result is used on the whole tile again, which takes another kernel and another read.
inline constexpr int kLongRow = 1 << 15;
inline constexpr int kLongRowUsedAgain = 1 << 18;
inline constexpr int kLongColumn = 1024;
inline constexpr int kRowChunk = 8192;
inline constexpr int kColumnChunk = 256;

// A kernel that keeps subtotals has one large block for each multiprocessor, so that there are few to add up.
inline constexpr int kSubtotalThreads = 512;
inline constexpr int kMaxSubtotalledElements = 16;  // for a thread, while there are threads to add
inline constexpr int kMinSubtotalledRows = 4;       // for a block
inline constexpr int kMinSubtotalledRow = 8;        // elements

// Up to this many rows, a matrix product is bound by reading its second operand, the weights. They are then used once,
// so a few maps that make them, such as a scale, cost no more there than in a kernel of their own.
inline constexpr int kFewRows = 16;
inline constexpr int kMaxStreamedMaps = 6;
inline constexpr int kMaxFusedProducts = 2;
inline constexpr int kProductDepth = 64;    // a multiple of every tiled step but fp8's
inline constexpr int kProductChunk = 2048;  // of the depth, where blocks share it

inline constexpr int kLengthsWithOwnLayout[] = {5120, 7168};

// Whether rows of this length get code of their own, with no bounds checks.
bool is_common_length(std::int64_t length, bool selects);

// The least power of two that holds a row of unknown length; 0 if registers cannot.
std::int64_t choose_capacity(const Expr& length, bool vectors, ShapeEnv& shape_env);

int threads_per_row(std::int64_t capacity, int vector, bool selects);

// Vectors for each thread of a pointwise kernel, so that enough bytes are in flight.
int vectors_per_thread(std::int64_t bytes_loaded_per_vector);

}  // namespace frit::rules
