#include "frit/audit.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "checkpoint/audit/advice.h"
#include "checkpoint/audit/checkpoint.h"
#include "checkpoint/audit/histogram.h"
#include "checkpoint/audit/pieces.h"
#include "checkpoint/audit/roles.h"
#include "support/error.h"

namespace frit {
namespace {

using namespace audit;

std::vector<TensorAudit> audit_all(const std::vector<StoredTensor>& tensors, DType to, const Progress& progress) {
  struct Pending {
    std::mutex mutex;
    Histogram histogram;
    std::int64_t counted = 0;
  };
  std::vector<Pending> pending(tensors.size());
  std::vector<TensorAudit> audits;
  std::vector<Piece> pieces;
  for (const auto& [name, file, tensor] : tensors) {
    const std::int64_t count = element_count(tensor.shape).value();
    cut(pieces, audits.size(), count, Histogram::kMaxElements);
    audits.push_back({.name = name, .file = file, .type = tensor.type, .count = count});
  }
  for_each_piece(pieces, progress, [&](const Piece& piece) {
    const Histogram part(tensors[piece.tensor].tensor, piece.begin, piece.count, to);
    Pending& whole = pending[piece.tensor];
    const std::lock_guard lock(whole.mutex);
    whole.histogram.add(part);
    whole.counted += piece.count;
    if (whole.counted == audits[piece.tensor].count) std::exchange(whole.histogram, {}).judge(to, audits[piece.tensor]);
  });
  return audits;
}

bool is_row_major(const TensorView& tensor) {
  std::int64_t stride = 1;
  for (std::size_t axis = tensor.shape().size(); axis-- > 0; stride *= tensor.shape()[axis]) {
    if (tensor.shape()[axis] != 1 && tensor.strides()[axis] != stride) return false;
  }
  return true;
}

}  // namespace

Audit::Audit(DType to, std::vector<TensorAudit> tensors) : Audit(to, std::move(tensors), {}) {}

Audit::Audit(DType to, std::vector<TensorAudit> tensors, Advice advice)
    : to_(to), tensors_(std::move(tensors)), advice_(std::move(advice)) {
  check_target(to);
  std::stable_sort(tensors_.begin(), tensors_.end(), [](const TensorAudit& a, const TensorAudit& b) {
    return std::tie(a.verdict, a.error) > std::tie(b.verdict, b.error);
  });
}

Audit audit_files(List<std::string> paths, DType to, const Progress& progress) {
  check_target(to);
  std::vector<Checkpoint> checkpoints;
  std::vector<StoredTensor> floats;
  std::vector<std::size_t> starts = {0};  // of each checkpoint's floats
  for (const std::string& path : paths) {
    for (const StoredTensor& stored : checkpoints.emplace_back(path, ElementOrder::any).tensors) {
      if (is_float(stored.tensor.type)) floats.push_back(stored);
    }
    starts.push_back(floats.size());
  }
  std::vector<TensorAudit> audits = audit_all(floats, to, progress);
  for (std::size_t t = 0; t < audits.size(); ++t) apply_role(floats[t].tensor, audits[t]);

  Advice advice;
  for (std::size_t c = 0; c < checkpoints.size(); ++c) {
    const Advice own = advise(checkpoints[c], to, std::span(audits).subspan(starts[c], starts[c + 1] - starts[c]));
    advice.text = c == 0 || advice.text == own.text ? own.text : "Convert each with its own options:";
    advice.commands.insert(advice.commands.end(), own.commands.begin(), own.commands.end());
  }
  return {to, std::move(audits), std::move(advice)};
}

TensorAudit audit_tensor(std::string name, const TensorView& tensor, DType to) {
  check_target(to);
  const std::string what = describe(tensor.type(), tensor.shape());
  const std::optional<std::int64_t> count = element_count(tensor.shape());
  if (!is_float(tensor.type()) || !count) fail("'{}' is {}, which cannot be audited", name, what);
  if (*count != 0 && !(tensor.data() && is_row_major(tensor))) fail("'{}' must be row-major in host memory", name);
  const std::string_view bytes(static_cast<const char*>(tensor.data()), byte_count(tensor.type(), *count));
  const HostTensor borrowed{tensor.type(), {*count}, {bytes, nullptr}};
  return audit_all({{std::move(name), "", borrowed}}, to, {}).front();
}

}  // namespace frit
