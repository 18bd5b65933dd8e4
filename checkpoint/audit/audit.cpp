#include "frit/audit.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "checkpoint/audit/checkpoint.h"
#include "checkpoint/audit/histogram.h"
#include "checkpoint/audit/pieces.h"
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

Audit::Audit(DType to, std::vector<TensorAudit> tensors) : to_(to), tensors_(std::move(tensors)) {
  check_target(to);
  std::stable_sort(tensors_.begin(), tensors_.end(), [](const TensorAudit& a, const TensorAudit& b) {
    return std::tie(a.verdict, a.error) > std::tie(b.verdict, b.error);
  });
}

Audit audit_files(List<std::string> paths, DType to, const Progress& progress) {
  check_target(to);
  std::vector<StoredTensor> floats;
  for (const std::string& path : paths) {
    Checkpoint checkpoint(path, ElementOrder::any);
    for (StoredTensor& stored : checkpoint.tensors) {
      if (is_float(stored.tensor.type)) floats.push_back(std::move(stored));
    }
  }
  return {to, audit_all(floats, to, progress)};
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
