#include "api/record.h"

#include <fcntl.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/FileSystem.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <mutex>
#include <system_error>

#include "api/manifest.h"
#include "api/signature.h"
#include "runtime/environment.h"
#include "support/error.h"

namespace frit {
namespace {

// Other processes are kept out by a lock, and if that cannot be had the worst is a table written twice.
void append_once(const std::string& path, const std::string& table) {
  static auto* const mutex = new std::mutex;
  const std::lock_guard lock(*mutex);
  const auto give_up = [&] {
    fail_system("cannot add to {} (FRIT_RECORD): {}", path, std::generic_category().message(errno));
  };
  const int file = open(path.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) give_up();
  const auto closer = llvm::make_scope_exit([&] { close(file); });
  (void)llvm::sys::fs::tryLockFile(file, std::chrono::seconds(2));
  std::string earlier(std::max<off_t>(lseek(file, 0, SEEK_END), 0), '\0');
  if (!earlier.empty() && pread(file, earlier.data(), earlier.size(), 0) < 0) give_up();
  const std::string block = "\n" + table + "\n";
  if (earlier.find(block) != std::string::npos) return;
  const ssize_t written = write(file, block.data(), block.size());
  if (written == std::ssize(block)) return;
  // Half a table would spoil the whole manifest.
  if (written >= 0 && ftruncate(file, std::ssize(earlier)) == 0) errno = ENOSPC;
  give_up();
}

void record(const Source& source, std::vector<std::string> signature, const std::string& arch, bool dense_only) {
  const Options& options = source.options;
  append_once(environment().record, to_toml({.program = stored_text(*source.parsed),
                                             .signature = std::move(signature),
                                             .architectures = {arch},
                                             .fast = options.fast,
                                             .batch_invariant = options.batch_invariant,
                                             .dense_only = dense_only,
                                             .dependent_launch = options.dependent_launch,
                                             .constant_inputs = options.constant_inputs}));
}

std::vector<std::string> texts_of(std::span<const ArgumentSpec> signature) {
  std::vector<std::string> texts;
  for (const ArgumentSpec& spec : signature) texts.push_back(to_string(spec));
  return texts;
}

// The inputs, with a number only where the plan fixes a size or depends on a scalar's value.
std::vector<ArgumentSpec> widest_inputs(std::span<const ArgumentSpec> signature, const Plan& plan) {
  std::vector<Expr> conditions = plan.variants.front().guards;
  for (const Requirement& requirement : plan.requirements) conditions.push_back(requirement.condition);
  ShapeEnv shape_env;
  std::vector<Expr> tested;
  for (const Expr& condition : conditions) {
    if (!shape_env.require(condition, "")) fail_internal("a plan's conditions contradict each other");
    for (const Expr& leaf : leaves(condition)) tested.push_back(leaf);
  }
  std::vector<ArgumentSpec> inputs;
  for (int i = 0; i < std::ssize(plan.parameters) && plan.parameters[i].role != PlanParameter::Role::output; ++i) {
    ArgumentSpec& spec = inputs.emplace_back(signature[place_of(signature, plan.parameters, i)]);
    const bool is_free_size =
        llvm::is_contained(tested, Expr::scalar_size(i)) && !shape_env.simplify(Expr::scalar_size(i)).constant();
    if (is_free_size || !llvm::is_contained(tested, Expr::scalar(i, spec.type == f64))) spec.example.reset();
    for (int axis = 0; axis < std::ssize(spec.shape); ++axis) {
      spec.shape[axis] = {.fixed = shape_env.simplify(plan.parameters[i].shape[axis]).as_int()};
    }
  }
  return inputs;
}

}  // namespace

void record_compile(const Source& source, std::span<const ArgumentSpec> signature, const Plan& plan) {
  if (!environment().record.empty()) record(source, texts_of(signature), plan.arch, source.options.dense_only);
}

void record_bundled(const Source& source, const BundleEntry& entry) {
  if (!environment().record.empty()) record(source, entry.signature, entry.plan.arch, entry.dense_only);
}

void record_call(const Source& source, std::span<const ArgumentSpec> signature, const Plan& plan) {
  if (environment().record.empty()) return;
  std::vector<ArgumentSpec> inputs = widest_inputs(signature, plan);
  const std::size_t input_count = inputs.size();
  llvm::append_range(inputs, constants_of(signature));
  std::vector<std::string> texts = texts_of(inputs);
  try {
    const std::vector<PlanParameter> natural = elaborate(*source.parsed, inputs).graph.parameters;
    for (std::size_t i = input_count; i < plan.parameters.size(); ++i) {
      const PlanParameter& output = plan.parameters[i];
      if (i < natural.size() && natural[i].type == output.type) continue;
      texts.push_back(fmt::format("{}={}", output.name, dtype_name(output.type)));
    }
  } catch (const Error&) {
    texts = texts_of(signature);  // the program branches on a size, and so cannot be compiled for any
  }
  record(source, std::move(texts), plan.arch, /*dense_only=*/false);
}

}  // namespace frit
