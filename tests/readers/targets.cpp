#include "tests/readers/targets.h"

#include <llvm/ADT/ScopeExit.h>
#include <sys/mman.h>
#include <unistd.h>

#include "api/inspect.h"
#include "api/manifest.h"
#include "api/signature.h"
#include "checkpoint/io/npy.h"
#include "checkpoint/io/safetensors.h"
#include "runtime/bundle_file.h"
#include "runtime/disk_cache.h"
#include "runtime/flat_plan.h"
#include "support/error.h"

namespace frit {
namespace {

using namespace std::string_literals;

// A checksum stops every mutation at the door. So the bytes are tried as a whole file, and then as a sealed payload.
template <class Read>
void read_sealed(const FileKind& kind, std::string_view bytes, Read read) {
  if (bytes.starts_with(kind.magic.substr(0, 4))) return read(bytes);
  read(seal(kind, bytes));
}

std::vector<std::string> whole_and_payload(const FileKind& kind, const std::string& file) {
  return {file, std::string(unseal(kind, file))};
}

void read_program(std::string_view text) {
  const std::shared_ptr<const ParsedProgram> program = parse_program(text);
  normalised_text(*program);
  free_names(*program);
}

std::vector<std::string> program_seeds() {
  return {"C = A*m + B*(1-m)",
          "\xef\xbb\xbf  T, E = x.shape  # caf\xc3\xa9\r\n  s = sigmoid(x)\r\n  _, i = topk(s + b,\r\n k)\r\n  return "
          "s, i\r\n",
          "def f(a, b=2.5e-3):\n\tif a.ndim > 1 and not b:\n\t\treturn a[..., ::-1]\n\treturn -a ** 2\n"
          "for i in range(0x3):\n\tx[:, i] += f(x[:, None, 0], b=1_0).to(torch.float16) if i else gelu(x, "
          "approximate='tanh')"};
}

void read_tensor_file(std::string_view bytes) {
  const int file = memfd_create("tensor", 0);
  const auto closer = llvm::make_scope_exit([&] { close(file); });
  if (write(file, bytes.data(), bytes.size()) != std::ssize(bytes)) fail_system("cannot write a file in memory");
  const std::string path = fmt::format("/proc/self/fd/{}", file);
  const auto check = [](const HostTensor& tensor) {
    if (byte_count(tensor.type, element_count(tensor.shape).value()) != std::ssize(tensor.bytes.view)) {
      fail_internal("a tensor's bytes do not match its shape");
    }
  };
  if (bytes.starts_with("\x93N")) {
    const std::optional<DType> declared[] = {std::nullopt, bf16, e4m3, e2m1};
    return check(read_npy(path, declared[static_cast<unsigned char>(bytes.back()) % 4]));
  }
  const SafetensorsFile tensors(path);
  for (const std::string& name : tensors.names()) check(tensors.tensor(name));
}

std::vector<std::string> tensor_file_seeds() {
  const auto with_length = [](const std::string& header, std::size_t width) {
    return static_cast<char>(header.size()) + std::string(width - 1, '\0') + header;
  };
  const auto npy = [&](const std::string& header) { return "\x93NUMPY\1\0"s + with_length(header, 2); };
  return {with_length(R"({"__metadata__":{"a":"b"},"w":{"dtype":"BF16","shape":[2,2],"data_offsets":[0,8]},)"
                      R"("q":{"dtype":"F4","shape":[4],"data_offsets":[8,10]}})",
                      8) +
              "0123456789",
          npy("{'descr': '>f4', 'fortran_order': True, 'shape': (2, 3), }") + std::string(24, '\4'),
          npy("{'descr': '|V2', 'fortran_order': False, 'shape': (3,), }") + std::string(6, '\1')};
}

Code sample_code() {
  return {std::string(64, 'a'), "sm_90", "NVRTC 13.0", ".version 9.0", "\177ELF", {{"k", 16, 0, 0}}};
}

void read_cache_entry(std::string_view bytes) {
  read_sealed(kCacheEntryKind, bytes, [](std::string_view file) {
    const std::string again = encode_cache_entry(decode_cache_entry(file, sample_code().key));
    if (encode_cache_entry(decode_cache_entry(again, sample_code().key)) != again) fail_internal("an entry changed");
  });
}

std::vector<std::string> cache_entry_seeds() {
  return whole_and_payload(kCacheEntryKind, encode_cache_entry(sample_code()));
}

// All that a launch does with a plan before it reaches the driver.
void exercise(const Plan& plan) {
  std::size_t rank = 0;
  for (const PlanParameter& parameter : plan.parameters) rank = std::max(rank, parameter.shape.size());
  const std::vector<std::int64_t> sizes(rank, 8);
  std::vector<Binding> bindings;
  for (const PlanParameter& parameter : plan.parameters) {
    const std::span<const std::int64_t> shape(sizes.data(), parameter.shape.size());
    const Number scalar = parameter.type == f64 ? Number::of_real(0.5) : Number::of_integer(1);
    bindings.push_back({parameter.type, parameter.is_tensor(), true, scalar, nullptr, shape, shape});
  }
  const FlatPlan flat(plan);
  Call call(flat, bindings);
  if (!call.inputs_fit() || !call.outputs_fit()) return void(call.misfit());
  if (!call.select()) return void(call.failed_guards());
  call.compute_arguments(nullptr);
  const std::vector<KernelLaunch>& kernels = plan.variants[call.variant()].kernels;
  for (int kernel = 0; kernel < std::ssize(kernels); ++kernel) {
    std::vector<Bits> values(kernels[kernel].arguments.size());
    call.write_arguments(kernel, values.data());
  }
}

void read_bundle(std::string_view bytes) {
  read_sealed(kBundleKind, bytes, [](std::string_view file) {
    for (const BundleEntry& entry : decode_bundle(file)) exercise(entry.plan);
    Bundle::from_memory(file.data(), file.size());
  });
}

std::vector<std::string> bundle_seeds() {
  const Expr size = Expr::size(0, 0);
  const Expr scale = Expr::scalar(1, true);
  const KernelLaunch launch{
      "k",
      ceil_div(size, 128),
      128,
      {{u64, Expr::address(2) + Expr::workspace()},
       {i32, size * Expr::stride(0, 0)},
       {bf16, apply(Fn::select, {less(scale, Expr::real(1)), apply(Fn::fma, {scale, scale, scale}), scale})}}};
  using enum PlanParameter::Role;
  const Plan plan{
      "sm_90",
      {{"x", input, f32, {size}}, {"s", scalar, f64}, {"y", output, bf16, {size}}},
      {{equal(mod(size, 2), 0), "the size must be even"}},
      {{.guards = {equal(Expr::stride(0, 0), 1)}}, {.kernels = {launch}, .workspace_bytes = maximum(size, 16)}}};
  const auto code = std::make_shared<const Code>(sample_code());
  const BundleEntry entry{
      .program = "y = bf16(x * s)", .signature = {"x=f32[?]", "s=float"}, .plan = plan, .code = {code, code}};
  return whole_and_payload(kBundleKind, encode_bundle({&entry, 1}));
}

void read_manifest(std::string_view text) {
  // A program's file could be anything on this machine, a pipe included.
  const auto no_files = [](const std::string& path) -> std::string { fail("there is no {}", path); };
  for (const ManifestKernel& kernel : parse_manifest(text, "m.toml", {}, no_files).kernels) {
    for (const std::string& entry : kernel.signature) {
      const auto [name, type] = split_named_type(entry);
      parse_spec(name, type);
    }
  }
}

std::vector<std::string> manifest_seeds() {
  return {
      "architectures = ['sm_80']\n[[kernel]]\nprogram = '''y = x * s'''\nsignature = [\"x=T[?,H]\", \"s=1e-6\"]\n"
      "each = { T = [\"f16\", \"e4m3\"], H = [64, 128] }\nfast = true\n"};
}

constexpr ReaderTarget kTargets[] = {{"parser", read_program, program_seeds},
                                     {"tensor_file", read_tensor_file, tensor_file_seeds},
                                     {"cache_entry", read_cache_entry, cache_entry_seeds},
                                     {"bundle", read_bundle, bundle_seeds},
                                     {"manifest", read_manifest, manifest_seeds}};

}  // namespace

std::span<const ReaderTarget> reader_targets() { return kTargets; }

bool accepts(const ReaderTarget& target, std::string_view bytes) {
  try {
    target.read(bytes);
    return true;
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::input) throw;
    return false;
  }
}

}  // namespace frit
