#include "tools/sim/assembler.h"

#include <fmt/core.h>

#include <charconv>
#include <utility>

#include "tools/sim/statement.h"

namespace frit::sim {
namespace {

constexpr uint32_t kMaxStaticSharedBytes = 48 << 10;
constexpr uint32_t kMaxSharedBytes = 227 << 10;
constexpr uint32_t kMaxParameterBytes = 32764;
constexpr uint32_t kMaxFrameBytes = 512 << 10;
constexpr uint32_t kMaxRows = 1 << 20;
constexpr size_t kMaxCallDepth = 64;

// Ranks instructions in reverse post-order. A join then outranks every path into it, wherever the compiler laid those
// out, so running the lowest rank first brings a divergent warp together again.
void rank_instructions(std::vector<Instruction>& code) {
  std::vector<bool> seen(code.size());
  std::vector<std::pair<uint32_t, bool>> stack{{0, false}};
  uint32_t rank = code.size();
  while (!stack.empty()) {
    const auto [pc, finished] = stack.back();
    stack.pop_back();
    Instruction& in = code[pc];
    if (finished) in.rank = --rank;
    if (seen[pc]) continue;
    seen[pc] = true;
    stack.emplace_back(pc, true);
    const auto first = std::ssize(stack);
    if (in.guard != kSinkRow || (in.flow != Flow::kBranch && in.flow != Flow::kExit)) stack.emplace_back(pc + 1, false);
    if (in.flow == Flow::kBranch) stack.emplace_back(in.target, false);
    for (int i = 1; in.flow == Flow::kIndexedBranch && i < in.count; ++i) stack.emplace_back(pc + 1 + i, false);
    // The successor laid out last is visited first, which ranks a loop's exit after its body.
    std::sort(stack.begin() + first, stack.end());
  }
}

class Assembler {
 public:
  Assembler(Lexer& lexer, const ModuleScope& module, Kernel& kernel)
      : lexer_(lexer), module_(module), kernel_(kernel), statement_(lexer, module.target, kernel) {}

  // Returns where the dynamic shared memory belongs, which is known only once the static variables are.
  uint32_t assemble_entry(const Routine& entry) {
    lexer_.seek(entry.body);
    for (const Variable& parameter : entry.parameters) {
      const uint32_t offset = align_up(kernel_.parameter_bytes, parameter.alignment);
      kernel_.parameters.push_back({offset, parameter.bytes});
      kernel_.parameter_bytes = offset + parameter.bytes;
      if (kernel_.parameter_bytes > kMaxParameterBytes) lexer_.refuse("the parameters exceed 32764 bytes");
      symbols_.push_back({parameter.name, address_term(Space::kParameter, offset)});
    }
    assemble_body();
    kernel_.code.push_back({.line = lexer_.line(), .flow = Flow::kExit});
    kernel_.code.shrink_to_fit();
    kernel_.frame_bytes = align_up(kernel_.frame_bytes, 16);
    rank_instructions(kernel_.code);
    return dynamic_alignment_ == 0 ? 0 : align_up(kernel_.shared_bytes, dynamic_alignment_);
  }

 private:
  struct Symbol {
    std::string_view name;
    Term term;
    uint32_t range = 0;  // N for the registers `name<N>`
  };
  struct Jump {
    std::string_view label;
    size_t pc;
  };
  static constexpr std::string_view kReturnLabel = "<return>";

  static Term address_term(Space space, uint64_t address) { return {.literal = Literal{address}, .space = space}; }

  void assemble_body() {
    std::vector<Jump> jumps = assemble_scope();
    for (const Jump& jump : jumps) {
      if (jump.label != kReturnLabel) lexer_.refuse(fmt::format("unknown label '{}'", jump.label));
      kernel_.code[jump.pc].target = kernel_.code.size();
    }
  }

  // Returns the jumps that leave the scope. Its registers and frame space are used again after it.
  std::vector<Jump> assemble_scope() {
    const size_t outer_symbols = symbols_.size();
    const Row outer_row = next_row_;
    const uint32_t outer_frame = frame_top_;
    std::unordered_map<std::string_view, uint32_t> labels;
    std::vector<Jump> jumps;
    lexer_.expect("{");
    if (++scope_depth_ > 256) lexer_.refuse("scopes are nested too deeply");
    while (!lexer_.accept("}")) {
      if (lexer_.peek() == "{") {
        for (const Jump& jump : assemble_scope()) jumps.push_back(jump);
      } else if (lexer_.at_directive()) {
        parse_directive();
      } else if (!lexer_.accept(";")) {
        const size_t start = lexer_.position();
        const std::string_view name = lexer_.next();
        if (!lexer_.accept(":")) {
          lexer_.seek(start);
          parse_instruction(jumps);
        } else if (lexer_.accept(".branchtargets")) {
          branch_tables_[name] = parse_names(";");
        } else if (!labels.emplace(name, kernel_.code.size()).second) {
          lexer_.refuse(fmt::format("label '{}' is defined twice", name));
        }
      }
    }
    std::erase_if(jumps, [&](const Jump& jump) {
      const auto label = labels.find(jump.label);
      if (label != labels.end()) kernel_.code[jump.pc].target = label->second;
      return label != labels.end();
    });
    --scope_depth_;
    symbols_.resize(outer_symbols);
    next_row_ = outer_row;
    frame_top_ = outer_frame;
    return jumps;
  }

  std::vector<std::string_view> parse_names(std::string_view closer) {
    std::vector<std::string_view> names;
    while (!lexer_.accept(closer)) {
      if (!names.empty()) lexer_.expect(",");
      names.push_back(lexer_.next());
    }
    return names;
  }

  void parse_directive() {
    if (lexer_.peek() == ".loc") {
      lexer_.skip_line();
    } else if (lexer_.accept(".pragma")) {
      lexer_.skip_statement();
    } else if (lexer_.accept(".reg")) {
      parse_registers();
    } else {
      const Variable variable = parse_variable(lexer_);
      symbols_.push_back({variable.name, place(variable)});
      lexer_.expect(";");
    }
  }

  void parse_registers() {
    const std::string_view spelling = lexer_.next();
    const std::optional<Type> type = find_type(spelling);
    if (!type) lexer_.refuse(fmt::format("unknown register type '{}'", spelling));
    do {
      Symbol symbol{lexer_.next(), {.row = next_row_, .register_bits = type->bits * type->count}};
      if (lexer_.accept("<")) {
        symbol.range = lexer_.size();
        lexer_.expect(">");
      }
      next_row_ += std::max(symbol.range, 1U);
      if (next_row_ > kMaxRows) lexer_.refuse("there are too many registers");
      kernel_.rows = std::max(kernel_.rows, next_row_);
      symbols_.push_back(symbol);
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  Term place(const Variable& variable) {
    if (variable.space == Space::kShared) return address_term(Space::kShared, place_shared(variable));
    if (variable.space != Space::kLocal && variable.space != Space::kParameter) {
      if (variable.address == 0) lexer_.refuse(fmt::format("'{}' must be declared outside functions", variable.name));
      return address_term(variable.space, variable.address);
    }
    const uint32_t offset = align_up(frame_top_, variable.alignment);
    frame_top_ = offset + variable.bytes;
    if (frame_top_ > kMaxFrameBytes) lexer_.refuse("local memory exceeds 512 KiB");
    kernel_.frame_bytes = std::max(kernel_.frame_bytes, frame_top_);
    if (variable.space == Space::kLocal) kernel_.local_bytes = std::max(kernel_.local_bytes, frame_top_);
    return address_term(variable.space == Space::kLocal ? Space::kLocal : Space::kFrame, offset);
  }

  uint32_t place_shared(const Variable& variable) {
    if (variable.bytes == 0) {
      dynamic_alignment_ = std::max({dynamic_alignment_, variable.alignment, 16U});
      return kSharedStride + kernel_.dynamic_shared_offset;
    }
    // Keyed by the place of the declaration: a function that is inlined twice has one copy of its variables.
    const auto [entry, added] = shared_indices_.try_emplace(variable.name.data(), kernel_.shared_variables.size());
    const uint32_t number = entry->second + 2;
    if (added) {
      const uint32_t offset = align_up(kernel_.shared_bytes, variable.alignment);
      kernel_.shared_variables.push_back({offset, variable.bytes});
      kernel_.shared_bytes = offset + variable.bytes;
      if (kernel_.shared_bytes > kMaxStaticSharedBytes && module_.target.suffix != 'a') {
        lexer_.refuse("static shared memory exceeds 48 KiB");
      }
      if (kernel_.shared_bytes > kMaxSharedBytes) lexer_.refuse("static shared memory exceeds 227 KiB");
      if (number == kSharedRankStride / kSharedStride) lexer_.refuse("there are too many shared variables");
    }
    return number * kSharedStride + kernel_.shared_variables[entry->second].offset;
  }

  std::optional<Row> find_special_register(std::string_view name) {
    static constexpr std::pair<std::string_view, Row> kSpecial[] = {
        {"%tid", kThreadIdRow},
        {"%ntid", kBlockSizeRow},
        {"%ctaid", kBlockIdRow},
        {"%nctaid", kGridSizeRow},
        {"%clusterid", kClusterIdRow},
        {"%nclusterid", kClusterCountRow},
        {"%cluster_ctaid", kBlockInClusterRow},
        {"%cluster_nctaid", kClusterShapeRow},
        {"%cluster_ctarank", kBlockRankRow},
        {"%cluster_nctarank", kClusterSizeRow},
        {"%is_explicit_cluster", kExplicitClusterRow},
        {"%laneid", kLaneIdRow},
        {"%warpid", kWarpIdRow},
        {"%lanemask_eq", kLaneMaskEqRow},
        {"%lanemask_lt", kLaneMaskLtRow},
        {"%lanemask_le", kLaneMaskLeRow},
        {"%lanemask_gt", kLaneMaskGtRow},
        {"%lanemask_ge", kLaneMaskGeRow},
        {"%dynamic_smem_size", kDynamicSharedSizeRow},
        {"_", kSinkRow},
    };
    for (const auto& [spelling, row] : kSpecial) {
      if (spelling != name) continue;
      if (name.find("cluster") != std::string_view::npos) {
        if (module_.target.capability < 90) lexer_.refuse(fmt::format("'{}' needs sm_90", name));
        kernel_.reads_cluster_registers = true;
      }
      if (row < kThreadIdRow || row >= kLaneIdRow || lexer_.accept(".x")) return row;
      if (lexer_.accept(".y")) return row + 1;
      if (lexer_.accept(".z")) return row + 2;
    }
    return std::nullopt;
  }

  Term find(std::string_view name) {
    for (size_t i = symbols_.size(); i-- > first_visible_symbol_;) {
      const Symbol& symbol = symbols_[i];
      if (symbol.range == 0 && symbol.name == name) return symbol.term;
      if (symbol.range == 0 || !name.starts_with(symbol.name)) continue;
      uint32_t index = 0;
      const char* end = name.data() + name.size();
      const auto [stop, error] = std::from_chars(name.data() + symbol.name.size(), end, index);
      if (error == std::errc{} && stop == end && index < symbol.range) {
        return {.row = symbol.term.row + index, .register_bits = symbol.term.register_bits};
      }
    }
    if (const std::optional<Row> row = find_special_register(name)) return {.row = *row, .register_bits = 32};
    const auto variable = module_.variables.find(name);
    if (variable == module_.variables.end()) lexer_.refuse(fmt::format("unknown name '{}'", name));
    return place(variable->second);
  }

  Term parse_term() {
    if (lexer_.at_literal()) return {.literal = lexer_.literal()};
    const bool negated = lexer_.accept("!");
    Term term = find(lexer_.next());
    term.negated = negated;
    if (term.literal && lexer_.accept("+")) term.literal->bits += lexer_.literal().bits;
    return term;
  }

  Operand parse_operand() {
    std::vector<Term>& terms = statement_.terms;
    Operand operand{.first_term = terms.size()};
    const auto parse_vector = [&] {
      lexer_.expect("{");
      do {
        terms.push_back(parse_term());
      } while (lexer_.accept(","));
      lexer_.expect("}");
    };
    if (lexer_.peek() == "{") {
      operand.kind = Operand::kVector;
      parse_vector();
    } else if (lexer_.accept("[")) {
      operand.kind = Operand::kAddress;
      terms.push_back(parse_term());
      if (lexer_.accept("+") || lexer_.peek() == "-") operand.offset = lexer_.literal().bits;
      if (lexer_.accept(",")) parse_vector();  // the coordinates in a tensor
      lexer_.expect("]");
    } else {
      terms.push_back(parse_term());
      if (lexer_.accept("|")) {
        operand.kind = Operand::kPair;
        terms.push_back(parse_term());
      }
    }
    operand.terms = terms.size() - operand.first_term;
    return operand;
  }

  void parse_instruction(std::vector<Jump>& jumps) {
    Statement& s = statement_;
    s.out = {.line = lexer_.line()};
    if (lexer_.accept("@")) {
      s.out.guard_negated = lexer_.accept("!");
      s.out.guard = find(lexer_.next()).row;
      if (s.out.guard == kSinkRow) lexer_.refuse("a guard must be a register");
    }
    s.opcode = lexer_.next();
    s.modifiers.clear();
    while (lexer_.at_directive()) s.modifiers.push_back(lexer_.next());
    if (s.opcode == "bra" || s.opcode == "brx" || s.opcode == "ret" || s.opcode == "call") {
      parse_transfer(jumps);
      return;
    }
    s.operands.clear();
    s.terms.clear();
    while (!lexer_.accept(";")) {
      if (!s.operands.empty()) lexer_.expect(",");
      s.operands.push_back(parse_operand());
    }
    s.decode();
    kernel_.code.push_back(s.out);
  }

  void parse_transfer(std::vector<Jump>& jumps) {
    Statement& s = statement_;
    s.take(".uni");
    if (s.opcode == "brx") s.take_one({".idx"});
    s.refuse_leftovers();
    const auto emit_jump = [&](std::string_view label) {
      s.out.flow = Flow::kBranch;
      jumps.push_back({label, kernel_.code.size()});
      kernel_.code.push_back(s.out);
    };
    if (s.opcode == "bra") {
      emit_jump(lexer_.next());
    } else if (s.opcode == "ret" && call_depth_ > 0) {
      emit_jump(kReturnLabel);
    } else if (s.opcode == "ret") {
      s.out.flow = Flow::kExit;
      kernel_.code.push_back(s.out);
    } else if (s.opcode == "call") {
      inline_call();
    } else {
      s.out.operands[0] = find(lexer_.next()).row;
      lexer_.expect(",");
      const std::vector<std::string_view>& table = branch_tables_[lexer_.next()];
      s.check(!table.empty(), "names no list of targets");
      s.out.flow = Flow::kIndexedBranch;
      s.out.count = static_cast<int>(table.size());
      kernel_.code.push_back(s.out);
      s.out.guard = kSinkRow;
      for (const std::string_view label : table) emit_jump(label);
    }
    lexer_.expect(";");
  }

  void inline_call() {
    std::vector<std::string_view> results;
    std::vector<std::string_view> arguments;
    if (lexer_.accept("(")) {
      results = parse_names(")");
      lexer_.expect(",");
    }
    const std::string_view name = lexer_.next();
    if (lexer_.accept(",")) {
      lexer_.expect("(");
      arguments = parse_names(")");
    }
    const auto callee = module_.functions.find(name);
    if (callee == module_.functions.end()) lexer_.refuse(fmt::format("function '{}' is not defined here", name));
    if (call_depth_ == kMaxCallDepth) lexer_.refuse(fmt::format("function '{}' is recursive", name));

    // The callee's parameters are other names for the caller's arguments.
    std::vector<Symbol> bound;
    const auto bind = [&](const std::vector<Variable>& formals, const std::vector<std::string_view>& actuals) {
      statement_.check(formals.size() == actuals.size(), "has the wrong number of arguments");
      for (size_t i = 0; i < formals.size(); ++i) {
        bound.push_back({formals[i].name, find(actuals[i])});
        statement_.check(bound.back().term.space == Space::kFrame, "takes its arguments in .param variables");
      }
    };
    bind(callee->second.results, results);
    bind(callee->second.parameters, arguments);

    Instruction skip = statement_.out;
    const size_t skip_pc = kernel_.code.size();
    skip.flow = Flow::kBranch;
    skip.guard_negated = !skip.guard_negated;
    if (skip.guard != kSinkRow) kernel_.code.push_back(skip);

    const size_t resume = lexer_.position();
    const size_t caller_symbols = std::exchange(first_visible_symbol_, symbols_.size());
    symbols_.insert(symbols_.end(), bound.begin(), bound.end());
    ++call_depth_;
    lexer_.seek(callee->second.body);
    assemble_body();
    lexer_.seek(resume);
    --call_depth_;
    symbols_.resize(std::exchange(first_visible_symbol_, caller_symbols));
    if (skip.guard != kSinkRow) kernel_.code[skip_pc].target = kernel_.code.size();
  }

  Lexer& lexer_;
  const ModuleScope& module_;
  Kernel& kernel_;
  Statement statement_;
  std::vector<Symbol> symbols_;
  std::unordered_map<const char*, uint32_t> shared_indices_;
  std::unordered_map<std::string_view, std::vector<std::string_view>> branch_tables_;
  size_t first_visible_symbol_ = 0;
  size_t call_depth_ = 0;
  int scope_depth_ = 0;
  Row next_row_ = kFirstFreeRow;
  uint32_t frame_top_ = 0;
  uint32_t dynamic_alignment_ = 0;
};

}  // namespace

void assemble(Lexer& lexer, const ModuleScope& scope, const Routine& entry, Kernel& kernel) {
  Kernel header = kernel;
  header.dynamic_shared_offset = Assembler(lexer, scope, kernel).assemble_entry(entry);
  if (header.dynamic_shared_offset == 0) return;
  kernel = std::move(header);
  Assembler(lexer, scope, kernel).assemble_entry(entry);
}

}  // namespace frit::sim
