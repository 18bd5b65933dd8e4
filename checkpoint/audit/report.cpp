#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Unicode.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "checkpoint/audit/roles.h"
#include "checkpoint/audit/shell.h"
#include "frit/audit.h"
#include "support/dtype.h"
#include "support/json.h"
#include "support/text.h"

namespace frit {
namespace embedded {
std::string_view page_style();
}

namespace {

using namespace audit;
using Verdict = TensorAudit::Verdict;
using Row = std::vector<std::string>;

constexpr std::size_t kTextColumns = 2;  // the others are numbers
constexpr std::size_t kBriefRows = 20;
constexpr std::size_t kNamesInFinding = 3;

Row headings() {
  return {"tensor",    "verdict",  "error", "best scale", "its error", "count",  "subnormal",
          "underflow", "overflow", "zero",  "nonfinite",  "smallest",  "largest"};
}

// In a terminal's columns.
std::size_t width_of(const std::string& text) {
  const int width = llvm::sys::unicode::columnWidthUTF8(text);
  return width < 0 ? text.size() : width;
}

std::string escaped(std::string_view text) {
  return join(text, "", [](char c) {
    return std::string_view("<>&\"'").find(c) == std::string_view::npos ? std::string(1, c) : fmt::format("&#{};", +c);
  });
}

std::string verdict_of(const TensorAudit& tensor) {
  if (tensor.verdict == Verdict::needs_scale) return fmt::format("fixed by x 2^{}", tensor.scale_log2);
  return tensor.verdict == Verdict::harmless ? "harmless" : "keep it wider";
}

std::vector<Row> rows_of(const std::vector<TensorAudit>& tensors) {
  std::map<std::string_view, int> uses;
  for (const TensorAudit& t : tensors) ++uses[t.name];
  std::vector<Row> rows;
  for (const TensorAudit& t : tensors) {
    Row& row = rows.emplace_back(Row{printable(uses[t.name] > 1 ? t.file + ":" + t.name : t.name), verdict_of(t)});
    row.push_back(fmt::format("{:.1e}", t.error));
    const bool takes_a_scale = t.role == TensorAudit::Role::weight;
    row.push_back(takes_a_scale ? fmt::format("2^{}", t.scale_log2) : "-");
    row.push_back(takes_a_scale ? fmt::format("{:.1e}", t.scaled_error) : "-");
    for (auto count : {t.count, t.subnormal, t.underflow, t.overflow, t.zero, t.nonfinite}) {
      row.push_back(std::to_string(count));
    }
    for (double real : {t.smallest, t.largest}) row.push_back(fmt::format("{:.1e}", real));
  }
  return rows;
}

std::string summary(const Audit& audit) {
  std::array<int, kVerdictNames.size()> stored = {}, activations = {};
  for (const TensorAudit& tensor : audit.tensors()) {
    ++(tensor.role == TensorAudit::Role::activation ? activations : stored)[static_cast<int>(tensor.verdict)];
  }
  std::string text = fmt::format("Float tensors as {}: {} harmless, {} fixed by a scale, {} to keep wider.\n",
                                 dtype_name(audit.to()), stored[0], stored[1], stored[2]);
  if (activations[0] + activations[2] == 0) return text;
  return text + fmt::format("Activations: {} harmless, {} to keep wider.\n", activations[0], activations[2]);
}

// A line for each role and reason, with the worst few tensors that have them.
std::string findings(const Audit& audit) {
  std::map<std::pair<TensorAudit::Role, std::string>, std::vector<std::string>> groups;
  for (const TensorAudit& tensor : audit.tensors()) {
    if (!tensor.reason.empty()) groups[{tensor.role, tensor.reason}].push_back(printable(tensor.name));
  }
  std::string text;
  for (auto& [group, names] : groups) {
    const std::size_t count = names.size();
    names.resize(std::min(count, kNamesInFinding));
    text +=
        fmt::format("  {} {}{} ({}): {}{}\n", count, kRoleNames[static_cast<int>(group.first)], count == 1 ? "" : "s",
                    printable(group.second), join(names), count > names.size() ? ", ..." : "");
  }
  return text;
}

// Engines warn of these, which is why people come here.
std::string reassurance(const Audit& audit) {
  const auto count = std::count_if(audit.tensors().begin(), audit.tensors().end(), [](const TensorAudit& t) {
    return t.verdict == Verdict::harmless && t.role != TensorAudit::Role::activation && t.subnormal + t.underflow != 0;
  });
  if (count == 0) return "";
  return fmt::format("The subnormal or lost values in {} of the harmless tensors cost no more than rounding does.\n",
                     count);
}

// What was found, and what to do.
std::string conclusion(const Audit& audit) {
  std::string text = summary(audit) + findings(audit) + reassurance(audit);
  if (!audit.advice().text.empty()) text += "\n" + audit.advice().text + "\n";
  for (const std::string& command : audit.advice().commands) text += fmt::format("  {}\n", command);
  return text;
}

// Histograms of exponents, all on one axis. Its end bars gather what lies beyond.
class Chart {
 public:
  explicit Chart(DType to)
      : first_subnormal_(std::ilogb(float_format(to).min_subnormal())),
        first_normal_(std::ilogb(float_format(to).min_normal())),
        first_beyond_(std::ilogb(float_format(to).max) + 1),
        begin_(first_subnormal_ - 12),
        end_(first_beyond_ + 6) {}

  std::string axis() const {
    const auto label = [&](int exponent) {
      return fmt::format(R"(<text x="{:.1f}%" y="12">{}</text>)", 100.0 * (exponent - begin_) / (end_ - begin_),
                         exponent);
    };
    const bool has_room = (first_normal_ - first_subnormal_) * 16 > end_ - begin_;
    return fmt::format("exponent<svg>{}{}{}</svg>", has_room ? label(first_subnormal_) : "", label(first_normal_),
                       label(first_beyond_));
  }

  std::string draw(const TensorAudit& tensor) const {
    std::map<int, std::int64_t> bars;
    std::int64_t tallest = 0;
    for (const auto& [exponent, count] : tensor.exponents) {
      tallest = std::max(tallest, bars[std::clamp(exponent, begin_, end_ - 1)] += count);
    }
    std::string shapes =
        band("subnormal", first_subnormal_, first_normal_) + band("normal", first_normal_, first_beyond_);
    for (const auto& [exponent, count] : bars) {
      const bool is_lost = exponent < first_subnormal_ || exponent >= first_beyond_;
      const char* kind = is_lost ? "lost" : exponent < first_normal_ ? "subnormal" : "normal";
      // A lone outlier must still show.
      const double height = std::max(2.0, 32.0 * static_cast<double>(count) / static_cast<double>(tallest));
      shapes += fmt::format(R"(<path class="{}" d="M{} 32v-{:.0f}h.9V32"/>)", kind, exponent, height);
    }
    return fmt::format(R"(<svg viewBox="{} 0 {} 32" preserveAspectRatio="none">{}</svg>)", begin_, end_ - begin_,
                       shapes);
  }

 private:
  static std::string band(std::string_view kind, int from, int to) {
    return fmt::format(R"(<rect class="{}" x="{}" width="{}" height="32"/>)", kind, from, to - from);
  }

  int first_subnormal_, first_normal_, first_beyond_, begin_, end_;
};

std::string html_row(std::string_view tag, const Row& row, std::string_view chart) {
  std::string text = "<tr>";
  for (std::size_t c = 0; c < row.size(); ++c) {
    if (c == kTextColumns) text += fmt::format("<{0}>{1}</{0}>", tag, chart);
    text += fmt::format("<{0}>{1}</{0}>", tag, escaped(row[c]));
  }
  return text + "</tr>\n";
}

std::string aligned(std::vector<Row> rows) {
  rows.insert(rows.begin(), headings());
  std::vector<std::size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (std::size_t c = 0; c < row.size(); ++c) widths[c] = std::max(widths[c], width_of(row[c]));
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t c = 0; c < row.size(); ++c) {
      const std::string padding(widths[c] - width_of(row[c]), ' ');
      text += c < kTextColumns ? row[c] + padding : padding + row[c];
      text += c + 1 < row.size() ? "  " : "\n";
    }
  }
  return text;
}

}  // namespace

std::string Audit::table() const { return aligned(rows_of(tensors_)) + "\n" + conclusion(*this); }

std::string Audit::brief() const {
  std::vector<Row> rows = rows_of(tensors_);
  const auto is_harmed = [](const TensorAudit& tensor) { return tensor.verdict != Verdict::harmless; };
  const auto shown = std::max<std::size_t>(std::count_if(tensors_.begin(), tensors_.end(), is_harmed), kBriefRows);
  if (rows.size() <= shown) return table();
  rows.resize(shown);
  return fmt::format("{}... and {} more that are harmless\n\n{}", aligned(rows), tensors_.size() - shown,
                     conclusion(*this));
}

std::string Audit::json() const {
  Json::Array tensors;
  for (const TensorAudit& t : tensors_) {
    tensors.emplace_back(Json::Object{
        {"name", t.name},
        {"file", t.file},
        {"type", dtype_name(t.type)},
        {"count", t.count},
        {"zero", t.zero},
        {"subnormal", t.subnormal},
        {"underflow", t.underflow},
        {"overflow", t.overflow},
        {"nonfinite", t.nonfinite},
        {"smallest", t.smallest},
        {"largest", t.largest},
        {"error", t.error},
        {"scale_log2", t.scale_log2},
        {"scaled_error", t.scaled_error},
        {"verdict", kVerdictNames[static_cast<int>(t.verdict)]},
        {"role", kRoleNames[static_cast<int>(t.role)]},
        {"reason", t.reason},
    });
  }
  const Json::Object report = {{"to", dtype_name(to_)},
                               {"tensors", std::move(tensors)},
                               {"advice", advice_.text},
                               {"commands", Json::Array(advice_.commands.begin(), advice_.commands.end())}};
  return to_string(report, 2) + "\n";
}

std::string Audit::html() const {
  const Chart chart(to_);
  const std::vector<Row> rows = rows_of(tensors_);
  std::string table = html_row("th", headings(), chart.axis());
  for (std::size_t r = 0; r < rows.size(); ++r) table += html_row("td", rows[r], chart.draw(tensors_[r]));
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Narrowing to {0}</title>
<style>{1}</style>
<h1>Narrowing to {0}</h1>
<pre>{2}</pre>
<p>The worst come first. Each bar counts the values with one binary exponent. In {0} they are <b class="normal">normal</b>,
<b class="subnormal">subnormal</b> or <b class="lost">out of range</b>. The error is norm(cast(x) - x) / norm(x).</p>
<table>
{3}</table>
</html>
)",
                     dtype_name(to_), embedded::page_style(), escaped(conclusion(*this)), table);
}

}  // namespace frit
