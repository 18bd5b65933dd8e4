#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <utility>

#include "checkpoint/audit/checkpoint.h"
#include "checkpoint/audit/foreign.h"
#include "checkpoint/io/file.h"
#include "frit/audit.h"
#include "support/error.h"
#include "tools/cli/command.h"

namespace frit::cli {
namespace {

constexpr const char* kFileHelp =
    "A model's folder, a .safetensors file, the .json index of shards, a .npy or .onnx file";
constexpr const char* kInputsHelp = "An .npz file of sample inputs, to check an ONNX model's activations too";
constexpr const char* kTypeHelp = "f16, bf16, e4m3, e5m2, e4m3fnuz, e5m2fnuz or e2m1";

// A percentage on a terminal, which goes when the work ends.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (shown_ >= 0) std::fputs("\r    \r", stderr);
  }

  Progress callback() {
    if (isatty(STDERR_FILENO) == 0) return {};
    return [this](double fraction) {
      const int percent = static_cast<int>(100 * fraction);
      if (std::exchange(shown_, percent) != percent) std::fprintf(stderr, "\r%3d%%", percent);
    };
  }

 private:
  int shown_ = -1;
};

DType type_named(const std::string& name) {
  const std::optional<DType> type = parse_dtype(name);
  if (!type) fail("'{}' is not a type; write {}", name, kTypeHelp);
  return *type;
}

// The Python package's command takes over where the model is ONNX, so here samples are always out of place.
void refuse_samples(const std::vector<std::string>& inputs, const std::string& file) {
  if (inputs.empty()) return;
  audit::refuse_foreign_file(file);
  fail(
      "--inputs needs an ONNX model, since {} holds no graph to run. For a PyTorch model, call "
      "frit.audit(model, TYPE, inputs=...) in Python",
      file);
}

struct AuditArguments {
  std::vector<std::string> files;
  std::string to;
  std::string html;
  std::string max_error;
  std::vector<std::string> inputs;
  bool json = false;
  bool all = false;
};

double error_limit(const std::string& text) {
  if (text.empty()) return HUGE_VAL;
  char* end = nullptr;
  const double limit = std::strtod(text.c_str(), &end);
  if (*end != '\0' || !(limit >= 0)) fail("--max-error takes a number such as 0.001, not '{}'", text);
  return limit;
}

void check_page(const AuditArguments& arguments) {
  const std::string& page = arguments.html;
  if (has_extension(page, ".safetensors") || has_extension(page, ".npy") || has_extension(page, ".json")) {
    fail("--html names the page to write, and {} looks like a checkpoint", page);
  }
  for (const std::string& path : arguments.files) check_output(page, audit::Checkpoint(path, ElementOrder::any).files);
}

void run_audit(const AuditArguments& arguments) {
  refuse_samples(arguments.inputs, arguments.files.front());
  const double limit = error_limit(arguments.max_error);
  if (!arguments.html.empty()) check_page(arguments);
  const Audit report = audit_files(arguments.files, type_named(arguments.to), ProgressLine().callback());
  if (!arguments.html.empty()) write_file(arguments.html, report.html());
  print(arguments.json ? report.json() : arguments.all ? report.table() : report.brief());
  int failures = 0;
  for (const TensorAudit& tensor : report.tensors()) failures += tensor.error > limit ? 1 : 0;
  // The files are sound, so this is not the status of bad input.
  if (failures != 0) fail_system("the error is over {} in {} of {} tensors", limit, failures, report.tensors().size());
}

struct ConvertArguments {
  std::string file;
  std::string to;
  std::string out;
  std::vector<std::string> inputs;
  ConvertOptions options;
};

Conversion convert_with_progress(const ConvertArguments& arguments) {
  ProgressLine line;
  ConvertOptions options = arguments.options;
  options.progress = line.callback();
  return convert_file(arguments.file, type_named(arguments.to), arguments.out, options);
}

void run_convert(const ConvertArguments& arguments) {
  refuse_samples(arguments.inputs, arguments.file);
  const Conversion conversion = convert_with_progress(arguments);
  std::map<std::string, int> reasons;
  for (const auto& [name, reason] : conversion.kept) ++reasons[reason];
  const std::string widened = conversion.widened == 0 ? "" : fmt::format("{} widened, ", conversion.widened);
  print(
      fmt::format("{}: {}{} narrowed, {} kept\n", arguments.out, widened, conversion.narrowed, conversion.kept.size()));
  for (const auto& [reason, count] : reasons) print(fmt::format("  {} kept: {}\n", count, reason));
  if (conversion.underflow != 0 || conversion.overflow != 0) {
    print(fmt::format("  of the values, {} became zero and {} overflowed{}\n", conversion.underflow,
                      conversion.overflow, arguments.options.scaling == "none" ? "; 'frit audit' shows where" : ""));
  }
  for (const std::string& text : conversion.notes) print(fmt::format("  {}\n", text));
}

}  // namespace

Command audit_command() {
  const auto arguments = std::make_shared<AuditArguments>();
  return {"audit",
          "Show what a narrow float type would do to each tensor of a checkpoint",
          {{"FILE", &arguments->files, kFileHelp, "", true},
           {"--to", &arguments->to, kTypeHelp, "TYPE", true},
           {"--html", &arguments->html, "Also write a page with each tensor's histogram", "FILE"},
           {"--max-error", &arguments->max_error, "Exit with 1 if a tensor's relative error is greater", "NUMBER"},
           {"--inputs", &arguments->inputs, kInputsHelp, "FILE", false, true},
           {"--all", &arguments->all, "List every harmless tensor too"},
           {"--json", &arguments->json, "Report as JSON"}},
          [arguments] { run_audit(*arguments); }};
}

Command convert_command() {
  const auto arguments = std::make_shared<ConvertArguments>();
  ConvertOptions& options = arguments->options;
  return {
      "convert",
      "Write a model in a narrow float type, or widen an fp8 or fp4 one",
      {{"FILE", &arguments->file, kFileHelp, "", true},
       {"--to", &arguments->to, kTypeHelp, "TYPE", true},
       {"-o,--out", &arguments->out, "The file to write, or FOLDER/ for a whole model that transformers loads", "PATH",
        true},
       {"--scaling", &options.scaling, "none (the default), tensor, token, group, tile, mx or nvfp4", "RECIPE"},
       {"--underflow", &options.underflow, "gradual (the default), flush or clamp", "POLICY"},
       {"--saturate", &options.saturate, "Turn overflow into the largest value, never into infinity"},
       {"--inputs", &arguments->inputs, kInputsHelp, "FILE", false, true},
       {"--keep", &options.keep, "Leave tensors with such names as they are, as in '*norm*'", "PATTERN", false, true}},
      [arguments] { run_convert(*arguments); }};
}

}  // namespace frit::cli
