#pragma once

// Bounds that keep the front end quick and its stack small on any text. docs/language.md states them.
namespace frit::frontend {

inline constexpr int kMaxProgramBytes = 1 << 20;
inline constexpr int kMaxNesting = 200;  // of brackets, blocks, unary operators, calls and subscripts
inline constexpr int kMaxCallDepth = 64;
inline constexpr int kMaxEvaluationDepth = 1000;  // nesting, summed over the calls in progress
inline constexpr int kMaxSteps = 2'000'000;       // expressions and statements, once loops and calls are unrolled
inline constexpr int kMaxNodes = 100'000;
inline constexpr int kMaxRequirements = 1000;
inline constexpr int kMaxTupleItems = 4096;  // those of nested tuples included
inline constexpr int kMaxScalarTerms = 256;  // of an integer scalar, multiplied out
inline constexpr int kMaxRank = 16;
inline constexpr int kMaxRemarks = 100;

}  // namespace frit::frontend
