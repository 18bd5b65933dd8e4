#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/backward.h"
#include "ir/graph.h"
#include "ir/shape_env.h"

// From program text to a graph. Every fault is an input Error that shows LINE:COLUMN, the line and a caret.
namespace frit {

// One size in a signature.
struct SizeSpec {
  std::optional<std::int64_t> fixed;    // a constant of the plan
  std::optional<std::int64_t> example;  // or else a symbol, which has this value in the call at hand
  std::string name;                     // symbols with one name are equal; one with no example never broadcasts
};

// What is known of an argument when compiling.
struct ArgumentSpec {
  std::string name;
  bool is_tensor = true;
  DType type = f32;  // of a scalar: boolean, i64 or f64
  std::vector<SizeSpec> shape;
  std::optional<Number> example;  // a scalar's value, needed if the program uses it as a constant
  bool is_fixed = false;          // a signature gave that value, so it is compiled in wherever it sets a size
  // If not empty, this is a compile-time argument, which no plan has a parameter for. It is a literal: None,
  // dtype(f16), 'tanh', or a tuple of those and numbers.
  std::string constant;
};

// A compile-time argument's literal, spelt as the functions below spell it. An input Error if it is not one.
std::string normalised_constant(std::string_view text);
std::string type_literal(DType type);
std::string string_literal(std::string_view text);
std::string number_literal(Number number, DType type);
std::string tuple_literal(std::span<const std::string> items);

struct ParsedProgram;

// Each step differentiates the program that those before it make.
std::shared_ptr<const ParsedProgram> parse_program(std::string_view text, std::vector<BackwardStep> steps = {});

// A program's text and backward steps, as manifests and bundles hold them.
std::string stored_text(const ParsedProgram& program);
std::shared_ptr<const ParsedProgram> parse_stored_program(std::string_view text);

// The names that the program may read before it assigns them, by first appearance. Built-ins are among them, since an
// argument shadows a built-in.
std::span<const std::string> free_names(const ParsedProgram& program);

// The program's tokens, spelt one way: equal for texts that differ only in comments, spacing and line ends.
std::string normalised_text(const ParsedProgram& program);

// Builds the graph, and fills `shape_env` with the inputs' ranks and examples and with what the graph requires of them.
//
// The first argument with a free name is that input. Any other argument must name an output, and sets its type; its
// shape is not looked at. An output with no argument, or with None, has its natural type.
//
// `returned` gets the parameters that the program's ending names, in its order, with any updated inputs among them.
// `warnings` gets what is valid but surely a mistake, each with its place shown as an error's is.
Graph elaborate(const ParsedProgram& program, std::span<const ArgumentSpec> arguments, ShapeEnv& shape_env,
                std::vector<int>* returned = nullptr, std::vector<std::string>* warnings = nullptr);

// The warnings, and suggestions about code that may surprise its author.
std::vector<std::string> advise(const ParsedProgram& program, std::span<const ArgumentSpec> arguments);

}  // namespace frit
