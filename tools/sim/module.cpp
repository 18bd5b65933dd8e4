#include "tools/sim/module.h"

#include <fmt/core.h>

#include <charconv>
#include <cstring>

#include "tools/sim/assembler.h"
#include "tools/sim/fault.h"

namespace frit::sim {
namespace {

// Users have whichever NVRTC 13 pip gave them. An instruction that a later minor version adds is refused by name.
constexpr double kFirstUnknownPtxVersion = 10.0;

class ModuleParser {
 public:
  explicit ModuleParser(std::string_view ptx) : lexer_(ptx) {}

  Module parse() {
    parse_header();
    while (!lexer_.at_end()) parse_item();
    module_.target = scope_.target;
    // Bodies come last, since a function may be defined after its callers.
    for (size_t i = 0; i < entries_.size(); ++i) assemble(lexer_, scope_, entries_[i], module_.kernels[i]);
    return std::move(module_);
  }

 private:
  void parse_header() {
    require(lexer_.accept(".version"), kInvalidImage, "the image is not PTX");
    require(std::bit_cast<double>(lexer_.literal().bits) < kFirstUnknownPtxVersion, kUnsupportedPtxVersion,
            "the PTX version is newer than 9.x");
    lexer_.expect(".target");
    const std::string_view name = lexer_.next();
    if (!name.starts_with("sm_")) lexer_.refuse(fmt::format("unknown target '{}'", name));
    std::from_chars(name.data() + 3, name.data() + name.size(), scope_.target.capability);
    if (name.ends_with('a') || name.ends_with('f')) scope_.target.suffix = name.back();
    if (lexer_.accept(",")) lexer_.expect("debug");
    lexer_.expect(".address_size");
    lexer_.expect("64");
  }

  void parse_item() {
    if (lexer_.accept(".visible") || lexer_.accept(".weak") || lexer_.accept(".extern")) return;
    if (lexer_.peek() == ".file") {
      lexer_.skip_line();
    } else if (lexer_.accept(".pragma")) {
      lexer_.skip_statement();
    } else if (lexer_.accept(".section")) {
      lexer_.next();
      lexer_.skip_braces();
    } else if (lexer_.accept(".entry")) {
      parse_entry();
    } else if (lexer_.accept(".func")) {
      parse_function();
    } else {
      parse_module_variable();
    }
  }

  Dim3 parse_shape() {
    Dim3 shape{lexer_.size(), 1, 1};
    for (int axis = 1; axis < 3 && lexer_.accept(","); ++axis) shape[axis] = lexer_.size();
    return shape;
  }

  void parse_entry() {
    Kernel& kernel = module_.kernels.emplace_back();
    Routine& entry = entries_.emplace_back();
    kernel.name = lexer_.next();
    entry.parameters = parse_parameters(lexer_);
    const bool has_clusters = scope_.target.capability >= 90;
    while (lexer_.at_directive()) {
      const std::string_view word = lexer_.next();
      if (word == ".maxntid" || word == ".reqntid") {
        const Dim3 shape = parse_shape();
        kernel.max_threads = std::min(kernel.max_threads, volume(shape));
        kernel.bounds_threads = true;
        if (word == ".reqntid") kernel.required_block = shape;
      } else if (word == ".minnctapersm") {
        kernel.min_resident_blocks = lexer_.size();
      } else if (word == ".maxnreg") {
        kernel.max_registers = lexer_.size();
      } else if (word == ".explicitcluster" && has_clusters) {
        kernel.needs_cluster = true;
      } else if (word == ".reqnctapercluster" && has_clusters) {
        kernel.required_cluster = parse_shape();
      } else if (word == ".maxclusterrank" && has_clusters) {
        kernel.max_cluster_size = lexer_.size();
      } else if (word == ".pragma") {
        lexer_.skip_statement();
      } else {
        lexer_.refuse(fmt::format("unknown directive '{}'", word));
      }
    }
    entry.body = lexer_.position();
    lexer_.skip_braces();
  }

  void parse_function() {
    Routine function;
    function.results = parse_parameters(lexer_);
    const std::string_view name = lexer_.next();
    function.parameters = parse_parameters(lexer_);
    lexer_.accept(".noreturn");
    if (lexer_.accept(";")) return;
    function.body = lexer_.position();
    lexer_.skip_braces();
    scope_.functions[name] = std::move(function);
  }

  uint64_t parse_initial_value(const Type& type) {
    if (lexer_.at_literal()) return lexer_.literal().as(type);
    const bool generic = lexer_.accept("generic");
    if (generic) lexer_.expect("(");
    const auto found = scope_.variables.find(lexer_.next());
    if (found == scope_.variables.end()) lexer_.refuse("an initialiser names no known variable");
    if (generic) lexer_.expect(")");
    return found->second.address + (lexer_.accept("+") ? lexer_.literal().bits : 0);
  }

  std::vector<uint8_t> parse_initialiser(const Type& type) {
    std::vector<uint8_t> bytes;
    const bool list = lexer_.accept("{");
    do {
      const uint64_t value = parse_initial_value(type);
      for (int i = 0; i < type.bytes(); ++i) bytes.push_back(value >> (8 * i));
    } while (list && lexer_.accept(","));
    if (list) lexer_.expect("}");
    return bytes;
  }

  void parse_module_variable() {
    Variable variable = parse_variable(lexer_);
    if (variable.space == Space::kGlobal || variable.space == Space::kConstant) {
      std::vector<uint8_t> bytes;
      if (lexer_.accept("=")) bytes = parse_initialiser(variable.type);
      if (variable.bytes != 0) bytes.resize(variable.bytes);
      if (bytes.empty()) lexer_.refuse(fmt::format("'{}' has no size", variable.name));
      auto memory = std::make_unique<Allocation>(bytes.size(), kAnyDevice, variable.space == Space::kGlobal);
      variable.address = memory->address();
      std::memcpy(host_pointer(variable.address), bytes.data(), bytes.size());
      module_.variables.push_back(std::move(memory));
    } else if (variable.space != Space::kShared) {
      lexer_.refuse(fmt::format("'{}' cannot be declared outside a function", variable.name));
    }
    lexer_.expect(";");
    scope_.variables[variable.name] = variable;
  }

  Lexer lexer_;
  ModuleScope scope_;
  std::vector<Routine> entries_;
  Module module_;
};

}  // namespace

bool Target::runs_on(int device_capability) const {
  if (suffix == 'a') return device_capability == capability;
  return device_capability >= capability && (suffix != 'f' || device_capability / 10 == capability / 10);
}

Module parse_module(std::string_view ptx) { return ModuleParser(ptx).parse(); }

}  // namespace frit::sim
