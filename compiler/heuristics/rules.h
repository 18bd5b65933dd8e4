#pragma once

#include <cstdint>

// The numbers behind the heuristics.
namespace frit::rules {

inline constexpr int kBlockThreads = 128;
inline constexpr int kMaxRowThreads = 512;
// For a long row in registers, or a cluster's part of one. With more, a multiprocessor would often hold only one block.
inline constexpr int kLongRowThreads = 256;
inline constexpr int kMaxRowInRegisters = 16384;
inline constexpr int kMinSortedRow = 64;  // the classes of a top-k's row
inline constexpr int kMaxSortedRow = 8192;
// The cost model guesses registers, so it is asked for this much more than the loads in flight that it thinks enough.
inline constexpr double kLatencyMargin = 1.3;
inline constexpr double kLeastGain = 1.05;         // for which more code is worth compiling
inline constexpr int kMaxRankedNodes = 200;        // a longer program is bound by its instructions
inline constexpr int kMaxUnrolledElements = 32;    // for a thread that takes several tiles or vectors
inline constexpr int kMaxPointwiseElements = 192;  // for a thread, over all its writes
// Each load takes a register, so a thread has no more than this many elements in flight if they come one at a time.
inline constexpr int kMaxScalarLoads = 16;
// A row with no vectors stays in registers up to here. A longer one is a loop, of so many threads up to each length.
inline constexpr int kMaxScalarRow = 512;
// Between these lengths, a row that is no multiple of the widest vector is worth variants for a narrower one.
inline constexpr int kHalfVectorRows[] = {64, 2048};
inline constexpr int kHalfVector = 4;
inline constexpr int kScalarLoopThreads[][2] = {{2560, 32}, {4096, 64}, {24576, 256}};

// The most rows that a thread adds up alone, on the way to a reduction along them.
inline constexpr int kMaxSerial = 64;

// A reduction along a slow axis: 8 lanes read a line of 128 bytes, and the rest of the block shares out the rows.
inline constexpr int kColumnThreads = 256;
inline constexpr int kColumnLanes = 8;
inline constexpr int kFewColumns = 16;   // up to here, neighbouring rows share sectors
inline constexpr int kShortColumn = 32;  // up to here a thread takes a column alone
inline constexpr int kTinyColumn = 4;
inline constexpr int kMiddlingColumn = 128;
inline constexpr int kDenseLanes = 4;
inline constexpr int kMaxWindowElements = 72;

inline constexpr int kTransposeThreads = 256;
inline constexpr int kTransposeThreadsPerLine = 4;
inline constexpr int kMinTransposeExtent = 16;
inline constexpr int kThinTile = 4;

// A concatenation up to this long gets code for its exact length, if that shows its parts to be equal.
inline constexpr int kMaxFixedConcatenation = 256;

// Up to this many elements, one block is quicker than several launches.
inline constexpr int kSmallTensor = 1024;
// From here on, a launch more or less hardly matters.
inline constexpr int kLargeTensor = 1 << 20;

// A tile this small is no harm, even where it is larger than its main reduction needs.
inline constexpr int kMaxWidenedTile = 4096;

// With fewer tiles than multiprocessors, a reduction longer than this is shared among blocks. The limit is higher
// where its result is used on the whole tile again, which takes another kernel and another read.
inline constexpr int kLongRow = 1 << 15;
inline constexpr int kLongRowUsedAgain = 1 << 18;
inline constexpr int kLongColumn = 512;
inline constexpr int kLongColumnUsedAgain = 1024;
inline constexpr int kColumnBlocksPerMultiprocessor = 6;
inline constexpr int kRowChunk = 8192;
inline constexpr int kFewChunks = 32;
inline constexpr int kColumnChunk = 128;

// Where few rows have a cluster each, a thread takes so many elements in a turn, for rows up to each length.
inline constexpr int kClusterLoopElements[] = {8, 16, 40};

// A kernel that keeps partial sums has one large block for each multiprocessor, so that there are few to add up.
inline constexpr int kPartialThreads = 512;
inline constexpr int kMaxPartialElements = 24;  // for a thread, while there are threads to add
inline constexpr int kMinPartialRows = 4;       // for a block
inline constexpr int kMinPartialRow = 8;        // elements

// Up to this many rows, a matmul is bound by reading its second operand, the weights. They are then used once, so a few
// maps that make them, such as a scale, cost no more there than in a kernel of their own.
inline constexpr int kFewRows = 16;
inline constexpr int kMaxStreamedMaps = 6;
inline constexpr int kMaxFusedMatmuls = 2;
inline constexpr int kWholeKStep = 64;  // a multiple of every tiled step but fp8's
inline constexpr int kKChunk = 2048;    // where blocks share K
inline constexpr int kBand = 8;
// A tile that is made wider, so that a reduction can follow in the same kernel, must not be deeper than this.
inline constexpr int kMaxKOfWidenedTile = 1024;

// The largest chain is MLA's.
inline constexpr int kMaxScoreDepth = 576;
inline constexpr int kMaxChainWidth = 512;
inline constexpr int kMaxShortChain = 1 << 17;  // the elements that a block streams in about the time of a launch
inline constexpr int kShortLoop = 256;
inline constexpr int kMaxLoopInPasses = 2048;
inline constexpr int kMaxParts = 256;

// Rows of these lengths fill their threads better than the next power of two would.
inline constexpr int kLengthsWithOwnLayout[] = {5120, 7168};

}  // namespace frit::rules
