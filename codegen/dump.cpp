// The kernel IR as text, for `frit emit --as kernel`.

#include "codegen/kernel_ir.h"
#include "support/text.h"

namespace frit::kir {
namespace {

std::string spell_all(std::span<const Term> terms) {
  return join(terms, ", ", [](const Term& term) { return to_string(term); });
}

std::string spell_variable(const Variable* variable) {
  const std::string_view type = dtype_name(variable->type);
  switch (variable->kind) {
    case Variable::Kind::array: return fmt::format("{}: {}[{}]", variable->name, type, variable->size);
    case Variable::Kind::words: return fmt::format("{}: {} words of {}", variable->name, variable->size, type);
    case Variable::Kind::shared: return fmt::format("{}: shared {}[{}]", variable->name, type, variable->size);
    case Variable::Kind::tensor: return fmt::format("{}: global {}[]", variable->name, type);
    default: return fmt::format("{}: {}", variable->name, type);
  }
}

std::string spell_access(const Access& access) {
  constexpr std::string_view kKinds[] = {"", ".bytewise", ".relaxed", ".exact", ".nibbles", ".contended"};
  return fmt::format("{}.b{}{} [{}]{}", access.buffer->is_shared() ? "shared" : "global", access.bits,
                     kKinds[static_cast<int>(access.kind)], pointer_to(access.buffer, access.offset),
                     access.test ? " if " + to_string(access.test) : "");
}

struct Speller {
  std::string indent;

  std::string operator()(const Declare& s) const {
    return spell_variable(s.variable) + (s.values.empty() ? "" : " = " + spell_all(s.values));
  }
  std::string operator()(const ForEach& s) const {
    return fmt::format("{} = for each i: {}", s.declares ? spell_variable(s.variable) : s.variable->name,
                       to_string(s.value));
  }
  std::string operator()(const Assign& s) const { return to_string(s.target) + " = " + to_string(s.value); }
  std::string operator()(const Call& s) const { return to_string(s.call); }
  std::string operator()(const Load& s) const {
    return spell_variable(s.variable) + " =" + join(s.pieces, "", [&](const Load::Piece& piece) {
             return (s.pieces.size() == 1 ? " load." : "\n" + indent + "  load.") + spell_access(piece.access);
           });
  }
  std::string operator()(const Store& s) const {
    return "store." + spell_access(s.access) + " <- " + spell_all(s.words);
  }
  std::string operator()(const Shuffle& s) const {
    return fmt::format("shuffle {} over lanes {:#x} by {}", s.variable->name, s.lanes,
                       s.intrinsic.empty() ? to_string(s.combine->operands[0]) : s.intrinsic);
  }
  std::string operator()(const Barrier& s) const { return s.whole_block ? "barrier.block" : "barrier.warp"; }
  std::string operator()(const CopyAsync& s) const {
    return fmt::format("copy_async [{}] <- {}", to_string(s.to), spell_access(s.from));
  }
  std::string operator()(const CommitCopies&) const { return "commit_copies"; }
  std::string operator()(const WaitCopies& s) const { return fmt::format("wait_copies {}", s.pending); }
  std::string operator()(const LoadMatrix& s) const {
    return fmt::format("{} + {} = load_matrix{} [{}]", s.variable->name, s.word, s.transposed ? ".transposed" : "",
                       to_string(s.from));
  }
  std::string operator()(const Mma& s) const {
    return fmt::format("{} += {} {} x {} tiles of {}, {}", s.accumulators->name, s.k == 0 ? s.instruction : "fma",
                       s.row_tiles, s.column_tiles, s.left->name, s.right->name);
  }
  std::string operator()(const CopyBox& s) const {
    return fmt::format("copy_box{} [{}] <- map{} at {}, counted by [{}]", s.blocks > 1 ? ".multicast" : "",
                       to_string(s.to), s.map, spell_all(s.corner), to_string(s.barrier));
  }
  std::string operator()(const WarpgroupMma& s) const {
    return fmt::format("{} {} wgmma of {}", s.accumulators->name, s.adds ? "+=" : "=", spell_all(s.descriptors));
  }
  std::string operator()(const Loop& s) const {
    return fmt::format("{} {} from {} to {}{}:", s.unrolled ? "unroll" : "loop", s.counter->name, to_string(s.begin),
                       to_string(s.end), s.step ? " by " + to_string(s.step) : "");
  }
  std::string operator()(const If& s) const { return "if " + to_string(s.test) + ':'; }
  std::string operator()(const Return&) const { return "return"; }
  std::string operator()(const Fence& s) const { return s.comment.empty() ? "" : "# " + s.comment; }
};

void append(const Block& block, const std::string& indent, std::string& text) {
  for (const Statement& statement : block) {
    if (const std::string line = statement.visit(Speller{indent}); !line.empty()) text += indent + line + '\n';
    if (statement.body() != nullptr) append(*statement.body(), indent + "  ", text);
  }
}

}  // namespace

std::string to_string(const Kernel& kernel) {
  std::string text = fmt::format("kernel {}, {} threads\n", kernel.name, kernel.threads);
  for (const Symbols::Parameter& parameter : kernel.symbols.parameters()) {
    text += fmt::format("  parameter {}{}\n", spell_variable(parameter.variable),
                        parameter.comment.empty() ? "" : " = " + parameter.comment);
  }
  append(kernel.body, "  ", text);
  return text;
}

}  // namespace frit::kir
