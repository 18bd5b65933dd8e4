#include "runtime/nvrtc.h"

#include <glob.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/SHA256.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <csignal>
#include <cstdlib>
#include <optional>

#include "plan/bytes.h"
#include "runtime/counters.h"
#include "runtime/environment.h"
#include "runtime/imports.h"
#include "runtime/library.h"
#include "support/error.h"
#include "support/text.h"

namespace frit {

struct Nvrtc::Functions {
  int (*version)(int*, int*);
  const char* (*error_string)(int);
  int (*arch_count)(int*);
  int (*archs)(int*);
  int (*create)(void**, const char*, const char*, int, const char* const*, const char* const*);
  int (*destroy)(void**);
  int (*compile)(void*, int, const char* const*);

  struct Output {
    int (*size)(void*, std::size_t*);
    int (*get)(void*, char*);
  } log, ptx, cubin;

  void check(int result) const {
    if (result != 0) fail_system("NVRTC failed: {}", error_string(result));
  }

  std::string read(void* program, const Output& output) const {
    std::size_t size = 0;
    check(output.size(program, &size));
    std::string bytes(size, '\0');
    if (size != 0) check(output.get(program, bytes.data()));
    return bytes;
  }

  // Without the NUL that NVRTC counts.
  std::string read_text(void* program, const Output& output) const {
    std::string text = read(program, output);
    text.erase(text.find_last_not_of('\0') + 1);
    return text;
  }
};

namespace {

constexpr int kOldestMajor = 12;
enum Result { kInvalidOption = 5, kCompilation = 6, kBuiltinsMissing = 7 };

// NVRTC's static objects are made when it is opened, so they are destroyed before those that its user made earlier.
std::atomic<bool> is_exiting = false;

// In a process's first compile, NVRTC's front end calls signal() to take over SIGINT, SIGTERM and SIGXFSZ. Its handlers
// exit the process, and the host's come back without their flags. Handlers belong to the whole process, so neither
// blocking signals here nor restoring them afterwards would close the gap: NVRTC is given this for signal() instead.
sighandler_t leave_handler_alone(int, sighandler_t) { return SIG_DFL; }

// The folders under `prefix` that match a pattern, the last in order of name (the latest version) first.
void add_matches(std::vector<std::string>& folders, std::string_view prefix, std::string_view pattern) {
  std::string escaped;
  for (const char c : prefix)
    escaped += std::string_view("*?[\\").find(c) == std::string_view::npos ? std::string{c} : std::string{'\\', c};
  glob_t matches{};
  if (glob(fmt::format("{}/{}", escaped, pattern).c_str(), 0, nullptr, &matches) == 0) {
    for (std::size_t i = matches.gl_pathc; i-- > 0;) folders.emplace_back(matches.gl_pathv[i]);
  }
  globfree(&matches);
}

// In order of preference. An empty one stands for the loader's own search.
std::vector<std::string> search_folders(const Environment& environment) {
  std::vector<std::string> folders = own_library_folders();
  // In frit's own wheel, NVIDIA's is next door.
  for (const char* pattern : {"../nvidia/cu13/lib", "../nvidia/cuda_nvrtc/lib"}) {
    if (!folders.empty()) add_matches(folders, std::string(folders.front()), pattern);
  }
  for (const std::string& prefix : environment.cuda_prefixes) {
    for (const char* pattern : {"lib64", "lib", "targets/*/lib", "lib/python3*/site-packages/nvidia/cu13/lib",
                                "lib/python3*/site-packages/nvidia/cuda_nvrtc/lib"}) {
      add_matches(folders, prefix, pattern);
    }
  }
  folders.emplace_back();
  for (const char* pattern : {"usr/local/cuda/lib*", "usr/local/cuda-1*/lib*", "opt/cuda/lib*"}) {
    add_matches(folders, "", pattern);
  }
  return folders;
}

// The number that ends just before `unit` in the line, or 0.
int number_before(std::string_view line, std::string_view unit) {
  const std::size_t end = line.find(unit);
  if (end == std::string_view::npos) return 0;
  const std::string_view before = line.substr(0, end);
  int value = 0;
  std::from_chars(before.data() + (before.find_last_not_of("0123456789") + 1), before.data() + end, value);
  return value;
}

// Reads what `ptxas -v` prints.
std::vector<KernelResources> parse_resources(llvm::StringRef log) {
  std::vector<KernelResources> kernels;
  while (!log.empty()) {
    llvm::StringRef line;
    std::tie(line, log) = log.split('\n');
    if (const llvm::StringRef name = line.split("Compiling entry function '").second; !name.empty()) {
      kernels.push_back({name.split('\'').first.str()});
    } else if (!kernels.empty()) {
      KernelResources& kernel = kernels.back();
      kernel.registers = std::max(kernel.registers, number_before(line, " registers"));
      kernel.shared_bytes = std::max(kernel.shared_bytes, number_before(line, " bytes smem"));
      kernel.local_bytes = std::max({kernel.local_bytes, number_before(line, " bytes stack frame"),
                                     number_before(line, " bytes cumulative stack size")});
    }
  }
  return kernels;
}

std::vector<std::string> all_options(int version, std::span<const std::string> options, const std::string& arch) {
  std::vector<std::string> all = {"--gpu-architecture=" + arch, "--ptxas-options=-v"};
  if (version >= 12040) all.insert(all.end(), {"--minimal", "--modify-stack-limit=false"});
  // NVRTC's own cache would initialise the driver, which spoils a later fork.
  if (version >= 12090) all.emplace_back("--no-cache");
  all.insert(all.end(), options.begin(), options.end());
  return all;
}

}  // namespace

Nvrtc::Nvrtc(void* library) {
  Functions functions{};
  const auto need = [&](const char* symbol, auto*& function) {
    if (!find_symbol(library, symbol, function)) fail_system("it has no {}, so it is not NVRTC 12 or 13", symbol);
  };
  need("nvrtcVersion", functions.version);
  need("nvrtcGetErrorString", functions.error_string);
  need("nvrtcGetNumSupportedArchs", functions.arch_count);
  need("nvrtcGetSupportedArchs", functions.archs);
  need("nvrtcCreateProgram", functions.create);
  need("nvrtcDestroyProgram", functions.destroy);
  need("nvrtcCompileProgram", functions.compile);
  need("nvrtcGetProgramLogSize", functions.log.size);
  need("nvrtcGetProgramLog", functions.log.get);
  need("nvrtcGetPTXSize", functions.ptx.size);
  need("nvrtcGetPTX", functions.ptx.get);
  need("nvrtcGetCUBINSize", functions.cubin.size);
  need("nvrtcGetCUBIN", functions.cubin.get);
  std::atexit([] { is_exiting = true; });
  functions_ = std::make_shared<const Functions>(functions);

  int major = 0;
  int minor = 0;
  functions.check(functions.version(&major, &minor));
  version_ = major * 1000 + minor * 10;
  if (major < kOldestMajor) fail_system("it is {}, and frit needs 12 or 13", name());
  redirect_import(library, "signal", reinterpret_cast<void*>(&leave_handler_alone));
  int count = 0;
  functions.check(functions.arch_count(&count));
  capabilities_.resize(count);
  functions.check(functions.archs(capabilities_.data()));
  std::sort(capabilities_.begin(), capabilities_.end());

  path_ = file_holding(reinterpret_cast<const void*>(functions.version));
  if (std::uint64_t bytes = 0; !llvm::sys::fs::file_size(path_, bytes)) file_bytes_ = static_cast<long long>(bytes);
  // NVRTC asks the loader for its builtins by bare name, which finds them in a wheel only if they are already open.
  std::string error;
  open_library(fmt::format("{}libnvrtc-builtins.so.{}.{}", path_.substr(0, path_.rfind('/') + 1), major, minor), error);
}

Nvrtc Nvrtc::find(const Environment& environment, int driver_major) {
  std::string error;
  const auto try_open = [&](const std::string& path) -> std::optional<Nvrtc> {
    void* library = open_library(path, error);
    if (library == nullptr) return std::nullopt;
    try {
      return Nvrtc(library);
    } catch (const Error& refusal) {
      error = refusal.what();
      return std::nullopt;
    }
  };
  if (!environment.nvrtc.empty()) {
    if (std::optional<Nvrtc> found = try_open(environment.nvrtc)) return *found;
    fail_system("FRIT_NVRTC names {}, which cannot be used: {}", environment.nvrtc, error);
  }
  const std::vector<std::string> folders = search_folders(environment);
  const int preferred = std::clamp(driver_major, kOldestMajor, kNewestMajor);
  std::vector<std::string> refusals;
  for (const int major : {preferred, kOldestMajor + kNewestMajor - preferred}) {
    for (const std::string& folder : folders) {
      const std::string path = fmt::format("{}{}libnvrtc.so.{}", folder, folder.empty() ? "" : "/", major);
      if (std::optional<Nvrtc> found = try_open(path)) return *found;
      if (llvm::sys::fs::exists(path)) refusals.push_back(fmt::format("\n  {}: {}", path, error));
    }
  }
  fail_system(
      "NVRTC 12 or 13 was not found in {}. Install a CUDA toolkit, or the wheel nvidia-cuda-nvrtc{}, and set "
      "FRIT_NVRTC "
      "to the path of its libnvrtc.so.{}{}",
      join(folders, ", ", [](const std::string& folder) { return folder.empty() ? "the loader's path" : folder; }),
      preferred == kOldestMajor ? "-cu12" : "", preferred, join(refusals, ""));
}

const Nvrtc& Nvrtc::get(int driver_major) {
  if (driver_major <= kOldestMajor) {
    static const Nvrtc* const for_old_driver = new Nvrtc(find(environment(), kOldestMajor));
    return *for_old_driver;
  }
  static const Nvrtc* const newest = new Nvrtc(find(environment(), kNewestMajor));
  return *newest;
}

std::string Nvrtc::name() const { return fmt::format("NVRTC {}.{}", version_ / 1000, version_ % 1000 / 10); }

std::string Nvrtc::key(const std::string& source, std::span<const std::string> options, const std::string& arch) const {
  ByteWriter writer;
  writer.integer(version_);
  writer.integer(file_bytes_);
  writer.texts(all_options(version_, options, arch));
  writer.text(source);
  writer.texts(environment().disabled);
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(writer.bytes())), /*LowerCase=*/true);
}

Code Nvrtc::compile(const std::string& source, std::span<const std::string> options, const std::string& arch) const {
  if (is_exiting) fail_system("the process is exiting, and NVRTC can no longer compile");
  const Functions& nvrtc = *functions_;
  const std::vector<std::string> words = all_options(version_, options, arch);
  std::vector<const char*> pointers(words.size());
  std::transform(words.begin(), words.end(), pointers.begin(), [](const std::string& word) { return word.c_str(); });

  void* program = nullptr;
  nvrtc.check(nvrtc.create(&program, source.c_str(), "frit.cu", 0, nullptr, nullptr));
  const auto destroyer = llvm::make_scope_exit([&] { nvrtc.destroy(&program); });
  count(&Counters::compiles);
  const int result = nvrtc.compile(program, static_cast<int>(pointers.size()), pointers.data());
  const std::string log = nvrtc.read_text(program, nvrtc.log);
  if (result == kInvalidOption) {
    fail("{} cannot compile for {}; it knows sm_{}\n{}", name(), arch, join(capabilities_, ", sm_"), log);
  }
  if (result == kBuiltinsMissing) {
    fail_system("{} did not find its libnvrtc-builtins, which belongs beside {}\n{}", name(), path_, log);
  }
  if (result == kCompilation) fail_internal("{} refused the generated code for {}:\n{}", name(), arch, log);
  nvrtc.check(result);
  return {.key = key(source, options, arch),
          .arch = arch,
          .compiler = name(),
          .ptx = nvrtc.read_text(program, nvrtc.ptx),
          .cubin = nvrtc.read(program, nvrtc.cubin),
          .kernels = parse_resources(log)};
}

}  // namespace frit
