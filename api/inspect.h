#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/pipeline.h"
#include "frit/frit.h"
#include "frontend/frontend.h"
#include "runtime/gpu.h"
#include "runtime/launch_report.h"

// The view behind the public API, for the command line, the tests and the benchmarks. runtime/jit.h compiles a plan's
// variant, and runtime/device_memory.h has device memory and timing.
namespace frit {

// A program that is parsed already, and so may have backward steps.
Program make_program(std::shared_ptr<const ParsedProgram> parsed, Options options);

// The size of program.warnings(). It takes no lock.
std::size_t warning_count(const Program& program);

// The same as program(arguments, options), and says what it did.
LaunchReport call_and_report(const Program& program, List<NamedArgument> arguments, const LaunchOptions& options = {});
LaunchReport launch_and_report(const Kernel& kernel, List<Argument> arguments, const LaunchOptions& options = {});

// The same as program(arguments), with the workspace, if it needs one, from `allocate`.
void call_with_allocator(const Program& program, List<NamedArgument> arguments, void* stream,
                         llvm::function_ref<void*(std::size_t bytes)> allocate);

// The same as program.for_each(), given each call's arguments, of which the first `shared_count` are the same in all.
// The workspace comes from `allocate`, unless that is null. Returns the number of launches.
int call_each(const Program& program, std::span<const std::span<const NamedArgument>> calls, std::size_t shared_count,
              void* stream, llvm::function_ref<void*(std::size_t bytes)> allocate);

// The error, with the item of the lists that it is about.
Error about_item(const Error& error, std::size_t item);

// Lets `picker` choose the schedules of the plans that the program makes from now on.
void pick_configs(const Program& program, ConfigPicker picker);

// The GPU that the device means on this thread; null for "ref". A system Error says why there is none.
Gpu* resolve(const Device& device, void* stream = nullptr);

// The architecture, less what FRIT_DISABLE names.
Target enabled_target(std::string_view arch);

// Tells the compiler how many multiprocessors the chip has, and how large a cluster it takes.
void set_chip(ShapeEnv& shape_env, int multiprocessors, int cluster_limit);

// Why "cuda" cannot be used; empty if it can.
std::string why_no_gpu();

// A program for one signature, before the compiler has seen it.
struct Elaboration {
  Graph graph;
  ShapeEnv shape_env;
  std::vector<std::string> warnings;
};

Elaboration elaborate(const ParsedProgram& program, std::span<const ArgumentSpec> signature);

// An input Error for a name that the program does not read.
void check_constant_inputs(const ParsedProgram& program, std::span<const std::string> names);

// One line of `frit doctor`.
struct Finding {
  std::string subject;  // "driver", "cuda:0", "NVRTC", "simulator", "cache"
  std::string text;
  bool ok = true;
};

// The state of the driver, each GPU, the compiler, the simulator and the cache. It throws nothing.
std::vector<Finding> examine_system();

}  // namespace frit
