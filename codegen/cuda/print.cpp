#include "codegen/cuda/print.h"

#include "codegen/cuda/device_library.h"
#include "support/text.h"

namespace frit {
namespace {

using namespace kir;

std::string spell_all(std::span<const Term> terms) {
  return join(terms, ", ", [](const Term& term) { return to_string(term); });
}

std::string_view element_type(const Variable& variable) {
  return variable.kind == Variable::Kind::words ? "u32" : dtype_name(variable.type);
}

std::string declarator(const Variable& variable) {
  const std::string size = variable.kind == Variable::Kind::scalar ? "" : fmt::format("[{}]", variable.size);
  return fmt::format("{} {}{}", element_type(variable), variable.name, size);
}

// Where an access is, as the arguments of a device function.
std::string place(const Access& access) {
  const bool counts_nibbles = access.kind == Access::Kind::nibbles || access.kind == Access::Kind::contended_nibbles;
  return counts_nibbles ? access.buffer->name + ", " + to_string(access.offset)
                        : pointer_to(access.buffer, access.offset);
}

std::string test_argument(const Access& access) { return access.test ? ", " + to_string(access.test) : ""; }

std::string load_function(const Access& access) {
  const int bytes = access.bits / 8;
  switch (access.kind) {
    case Access::Kind::bytewise: return fmt::format("load_bytes<{}>", bytes);
    case Access::Kind::exact: return fmt::format("load_shared_exactly<{}>", bytes);
    case Access::Kind::nibbles: return "load_nibble";
    case Access::Kind::contended_nibbles: return fmt::format("load_contended_nibbles<{}>", access.bits / 4);
    default: return access.buffer->is_shared() ? fmt::format("load_shared<{}>", bytes) : fmt::format("load{}", bytes);
  }
}

class Printer {
 public:
  std::string text;

  void print(const Kernel& kernel) {
    for (const Variable* table : kernel.symbols.tables()) print_table(*table);
    kernel_ = &kernel;
    std::string parameters;
    for (std::size_t map = 0; map < kernel.tensor_maps.size(); ++map)
      parameters += fmt::format("const __grid_constant__ TensorMap map{},\n    ", map);
    parameters += join(kernel.symbols.parameters(), ",\n    ", [](const Symbols::Parameter& parameter) {
      const Variable& variable = *parameter.variable;
      const bool is_pointer = variable.kind == Variable::Kind::tensor;
      return fmt::format("{}{}{} {}{}", is_pointer && !variable.is_mutable ? "const " : "", dtype_name(variable.type),
                         is_pointer ? "*" : "", variable.name,
                         parameter.comment.empty() ? "" : fmt::format(" /* {} */", parameter.comment));
    });
    text += '\n';
    braced(fmt::format("extern \"C\" __global__ void __launch_bounds__({}{}) {}(\n    {})",
                       kernel.threads + kernel.producer_threads,
                       kernel.min_blocks == 0 ? "" : fmt::format(", {}", kernel.min_blocks), kernel.name, parameters),
           kernel.body);
  }

  void operator()(const Declare& s) {
    const Variable& variable = *s.variable;
    const std::string_view qualifier = variable.is_shared()  ? "__shared__ __align__(16) "
                                       : variable.is_mutable ? ""
                                                             : "const ";
    if (s.values.empty()) return line("{}{};", qualifier, declarator(variable));
    const std::string values = spell_all(s.values);
    line("{}{} = {};", qualifier, declarator(variable),
         variable.kind == Variable::Kind::scalar ? values : '{' + values + '}');
  }

  void operator()(const ForEach& s) {
    line("{}EACH({}) {}[i] = {};", s.declares ? declarator(*s.variable) + "; " : "", s.variable->size, s.variable->name,
         to_string(s.value));
  }

  void operator()(const Assign& s) { line("{} = {};", to_string(s.target), to_string(s.value)); }
  void operator()(const Call& s) { line("{};", to_string(s.call)); }

  void operator()(const Load& s) {
    line("{} = {{}};", declarator(*s.variable));
    for (const auto& [access, word] : s.pieces)
      line("{}({}, {}{});", load_function(access), pointer_to(s.variable, number(word)), place(access),
           test_argument(access));
  }

  void operator()(const Store& s) {
    const Access& access = s.access;
    const int bytes = access.bits / 8;
    const std::string words = spell_all(s.words);
    if (access.buffer->is_shared() || access.kind == Access::Kind::bytewise) {
      return line("store_{}<{}>({}, {{{}}}{});", access.buffer->is_shared() ? "shared" : "bytes", bytes, place(access),
                  words, test_argument(access));
    }
    const std::string function = access.kind == Access::Kind::nibbles
                                     ? fmt::format("store_nibbles<{}>", access.bits / 4)
                                 : access.kind == Access::Kind::relaxed ? fmt::format("scatter{}", bytes)
                                                                        : fmt::format("store{}", bytes);
    line("{}({}, {}{});", function, place(access), words, test_argument(access));
  }

  void operator()(const Shuffle& s) {
    const Variable& array = *s.variable;
    if (!s.intrinsic.empty()) return line("EACH({0}) {1}[i] = {2}(~0u, {1}[i]);", array.size, array.name, s.intrinsic);
    line("EACH({0}) {1}[i] = across_lanes<{2:#x}>({1}[i], {3});", array.size, array.name, s.lanes,
         to_string(s.combine));
  }

  void operator()(const Barrier& s) {
    if (s.whole_block && kernel_->producer_threads > 0) return line("sync_consumers<{}>();", kernel_->threads);
    line("{};", s.whole_block ? "__syncthreads()" : "__syncwarp()");
  }
  void operator()(const CopyAsync& s) {
    line("copy_async({}, {}{});", to_string(s.to), place(s.from), test_argument(s.from));
  }
  void operator()(const CommitCopies&) { line("commit_copies();"); }
  void operator()(const WaitCopies& s) { line("wait_for_copies<{}>();", s.pending); }

  void operator()(const LoadMatrix& s) {
    line("load_matrices{}({}, {});", s.transposed ? "_transposed" : "", pointer_to(s.variable, number(s.word)),
         to_string(s.from));
  }

  void operator()(const Mma& s) {
    line("{}<{}, {}, {}>({}, {}, {});", s.k == 0 ? "multiply_fragments" : "multiply_elements",
         s.k == 0 ? s.instruction : std::to_string(s.k), s.row_tiles, s.column_tiles, s.accumulators->name,
         s.left->name, s.right->name);
  }

  void operator()(const CopyBox& s) {
    line("copy_box<{}, {}>({}, map{}, {}, {});", s.corner.size(), s.blocks, to_string(s.to), s.map,
         to_string(s.barrier), spell_all(s.corner));
  }

  void operator()(const WarpgroupMma& s) {
    const auto name = [](DType type) { return type == f32 ? "tf32" : type == i8 ? "s8" : dtype_name(type); };
    const bool floats = s.accumulators->type == f32;
    const int bits = dtype_bits(s.types[0]);
    std::string options = floats ? ", 1, 1" : "";  // neither operand is negated
    if (s.from_registers) {
      return line(R"(WGMMA_FROM_REGISTERS({0}, "k16.f32.{1}.{1}", "{2}, {3:d}", {4}, {5});)", 2 * s.accumulators->size,
                  name(s.types[0]), options, s.transposed[1], s.accumulators->name, spell_all(s.descriptors));
    }
    if (bits == 16) options += fmt::format(", {:d}, {:d}", s.transposed[0], s.transposed[1]);
    line(R"(WGMMA({}, "k{}.{}.{}.{}", "{}", "+{}", {}, {}, {});)", 2 * s.accumulators->size, 256 / bits,
         floats ? "f32" : "s32", name(s.types[0]), name(s.types[1]), options, floats ? 'f' : 'r', s.accumulators->name,
         spell_all(s.descriptors), s.adds);
  }

  void operator()(const Loop& s) {
    const std::string& counter = s.counter->name;
    line("#pragma unroll{}", s.unrolled ? "" : " 1");
    braced(fmt::format("for ({} = {}; {}; {})", declarator(*s.counter), to_string(s.begin),
                       to_string(infix(read(s.counter), "<", s.end)),
                       s.step ? counter + " += " + to_string(s.step) : "++" + counter),
           s.body);
  }

  void operator()(const If& s) {
    if (s.body.size() == 1 && s.body.front().as<Return>() != nullptr) return line("if ({}) return;", to_string(s.test));
    braced(fmt::format("if ({}){}", to_string(s.test), s.is_rare ? " [[unlikely]]" : ""), s.body);
  }

  void operator()(const Return&) { line("return;"); }

  void operator()(const Fence& s) {
    if (!s.comment.empty()) line("// {}", s.comment);
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text.append(2 * depth_, ' ').append(fmt::format(format, std::forward<Args>(args)...)).push_back('\n');
  }

  void braced(std::string_view head, const Block& body) {
    line("{} {{", head);
    ++depth_;
    for (const Statement& statement : body) statement.visit(*this);
    --depth_;
    line("}}");
  }

  // By their bits, since an initialiser cannot call a function to make a NaN.
  void print_table(const Variable& table) {
    constexpr std::size_t kPerLine = 8;
    line("\n__device__ __align__(16) u{} {}[] = {{", std::max(8, dtype_bits(table.type)), table.name);
    const std::span<const Bits> elements = table.elements;
    for (std::size_t first = 0; first < elements.size(); first += kPerLine) {
      line("    {},", join(elements.subspan(first, std::min(kPerLine, elements.size() - first)), ", ",
                           [](Bits bits) { return fmt::format("{:#x}", bits); }));
    }
    line("}};");
  }

  const Kernel* kernel_ = nullptr;
  int depth_ = 0;
};

}  // namespace

std::string print_cuda(std::span<const Kernel> kernels, std::span<const std::string> compiler_options) {
  Printer printer;
  for (const Kernel& kernel : kernels) printer.print(kernel);
  return fmt::format("// Generated by frit. Compile with {}.\n\n{}{}", join(compiler_options, " "),
                     device_definitions(printer.text), printer.text);
}

}  // namespace frit
