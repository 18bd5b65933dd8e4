#include <unistd.h>

#include <algorithm>

#include "compiler/passes/simplify.h"
#include "ir/print.h"
#include "runtime/jit.h"
#include "support/error.h"
#include "support/text.h"
#include "tools/cli/job.h"

namespace frit::cli {
namespace {

struct EmitOptions {
  JobOptions job;
  std::string arch = "sm_90";
  std::string form = "cuda";
  std::string out;
};

std::string generate(const Job& job, const std::string& arch, const std::string& form) {
  if (form == "ir") return to_string(simplify(job.elaboration.graph, job.elaboration.shape_env, job.compiler));
  if (form == "fused" || form == "schedule" || form == "kernel") {
    std::string text;
    job.dense_plan(arch, {.dump_after = form, .dump = [&](const std::string& dump) { text = dump; }});
    return text;
  }
  const Plan plan = job.dense_plan(arch);
  const Variant& variant = plan.variants.at(0);
  if (form == "cuda") return variant.source;
  const std::shared_ptr<const Code> code = compile_cached(variant, plan.arch);
  return form == "ptx" ? code->ptx : code->cubin;
}

void emit(const EmitOptions& options) {
  const std::string& form = options.form;
  constexpr std::string_view kForms[] = {"ir", "fused", "schedule", "kernel", "cuda", "ptx", "cubin"};
  if (std::ranges::find(kForms, form) == std::end(kForms)) fail("--as takes one of {}, not '{}'", join(kForms), form);
  if (form == "cubin" && options.out.empty() && isatty(STDOUT_FILENO)) fail("a cubin is binary: give -o FILE");
  const Job job(options.job);
  job.warn();
  if (!options.out.empty()) check_output(options.out, job.files);
  const std::string bytes = generate(job, parse_target(options.arch).name, form);
  if (options.out.empty()) return print(bytes);
  write_file(options.out, bytes);
}

}  // namespace

Command emit_command() {
  const auto options = std::make_shared<EmitOptions>();
  return {"emit", "Show the code for dense, aligned arguments",
          options->job.with({
              {"--arch", &options->arch, "The GPU architecture; by default sm_90", "ARCH"},
              {"--as", &options->form, "ir, fused, schedule, kernel, cuda, ptx or cubin; by default cuda", "FORM"},
              {"-o,--out", &options->out, "Write to a file, not to stdout", "FILE"},
          }),
          [options] { emit(*options); }};
}

}  // namespace frit::cli
