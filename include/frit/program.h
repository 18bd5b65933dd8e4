#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "frit/argument.h"
#include "frit/bundle.h"
#include "frit/device.h"
#include "frit/kernel.h"
#include "frit/list.h"

namespace frit {

struct Options {
  Device device;
  bool fast = false;             // allows contraction, reciprocals and approximate functions
  bool batch_invariant = false;  // a row's bits do not depend on how many rows there are
  bool dense_only = false;       // compile() makes code only for contiguous, aligned tensors under 2^31 elements
  std::vector<Bundle> bundles;   // searched before anything is compiled
  // From sm_90, a kernel may start while the one before it in the stream ends. It waits before it touches memory.
  bool dependent_launch = true;
  // Inputs that no queued kernel writes, such as weights. A kernel may load them before that wait.
  std::vector<std::string> constant_inputs = {};
};

struct TuneOptions {
  int candidates = 6;        // to time for each fused group of the program, beside the default
  std::string save_to = {};  // a file of records to add the winner to, as well as the cache
  std::function<void(const std::string& line)> progress = {};
};

// The times of one call, with a cold L2 cache.
struct Tuned {
  double default_microseconds = 0;
  double best_microseconds = 0;
};

// An argument that has a value for each call of Program::for_each. It owns nothing.
struct NamedList {
  std::string_view name;
  List<Argument> items;
};

// A parsed program, and the kernels made of it so far. Copies share them, and any thread may use it.
//
// Arguments go by name, in any order, outputs among them. Where an output has the name of an input (x = x + 1), the
// name comes twice, the input first.
class FRIT_API Program {
 public:
  explicit Program(std::string_view text, Options options = {});

  const Options& options() const noexcept;

  // Queues the program on a stream. The first call with a new class of arguments compiles the code for that class. A
  // workspace that is needed and not given comes from the stream's memory pool.
  void operator()(List<NamedArgument> arguments, const LaunchOptions& options = {}) const;
  void operator()(List<NamedArgument> arguments, void* stream) const { (*this)(arguments, {.stream = stream}); }

  // Queues a call for each item of the lists, which are equally long, with the shared arguments added to each. One
  // launch does many calls, so what one writes, no other may touch. Any workspace comes from the stream's memory pool.
  void for_each(List<NamedList> lists, List<NamedArgument> shared = {}, void* stream = nullptr) const;

  // The outputs' types and shapes. It compiles nothing, needs no device, and does not look at pointers.
  std::vector<Output> outputs(List<NamedArgument> inputs) const;

  // The workspace that a call with these arguments needs. A null pointer stands for an aligned one, and outputs that
  // are left off for contiguous ones.
  std::size_t workspace_bytes(List<NamedArgument> arguments) const;

  // Compiles and loads all the code that arguments of this signature can need.
  Kernel compile(List<NamedType> signature) const;
  Kernel compile(List<NamedType> signature, const Device& device) const;

  // Times other schedules for arguments like these, and records the quickest for this and later processes. It works on
  // memory of its own, so pointers may be null, and outputs may be left off. It waits for the GPU.
  Tuned tune(List<NamedArgument> arguments, const TuneOptions& options = {}) const;

  // The warnings from compiling so far, oldest first and each once.
  std::vector<std::string> warnings() const;

 private:
  friend struct Access;
  struct Impl;
  explicit Program(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<Impl> impl_;
};

}  // namespace frit
