#include "audit/output.h"

#include <fcntl.h>
#include <llvm/ADT/StringRef.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <numeric>
#include <random>
#include <set>
#include <system_error>

#include "support/error.h"
#include "support/json.h"
#include "support/rounding.h"

namespace frit::audit {
namespace {

std::string format_name(DType type) {
  if (type == e2m1) return "F4";
  return (is_float(type) && dtype_bits(type) == 8 ? "F8_" : "") + llvm::StringRef(dtype_name(type)).upper();
}

}  // namespace

OutputFile::OutputFile(std::string path, std::span<const NamedTensor> tensors,
                       const std::map<std::string, std::string>& metadata)
    : path_(std::move(path)) {
  lay_out(tensors, metadata);
  struct stat earlier {};
  const bool exists = stat(path_.c_str(), &earlier) == 0;
  if (exists && !S_ISREG(earlier.st_mode)) fail("cannot write {}: it is not a regular file", path_);

  // A draft with no name leaves nothing behind, even if the process is killed. Not every file system has them.
  const std::string folder = path_.substr(0, path_.rfind('/') + 1);
  draft_ = fmt::format("{}.frit-{}-{:08x}.tmp", folder, getpid(), std::random_device()());
  if (access("/proc/self/fd", F_OK) == 0) file_ = open((folder + ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  has_name_ = file_ < 0;
  if (has_name_) file_ = open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file_ < 0) fail("cannot write {}: {}", path_, std::generic_category().message(errno));
  if (exists) fchmod(file_, earlier.st_mode & 0777);
}

OutputFile::~OutputFile() {
  close(file_);
  if (has_name_) unlink(draft_.c_str());
}

void OutputFile::lay_out(std::span<const NamedTensor> tensors, const std::map<std::string, std::string>& metadata) {
  // With the widest types first, behind a padded header, every tensor is aligned.
  std::vector<std::size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
    return dtype_bits(tensors[a].tensor.type) > dtype_bits(tensors[b].tensor.type);
  });

  Json::Object entries;
  std::set<std::string_view> names = {"__metadata__"};
  if (!metadata.empty()) entries.emplace_back("__metadata__", Json::Object(metadata.begin(), metadata.end()));
  offsets_.resize(tensors.size());
  std::int64_t end = 0;
  for (std::size_t t : order) {
    const auto& [name, tensor] = tensors[t];
    if (!names.insert(name).second) fail("{} would have two entries named '{}'", path_, name);
    offsets_[t] = end;
    end += byte_count(tensor.type, element_count(tensor.shape).value());
    entries.emplace_back(name, Json::Object{{"dtype", format_name(tensor.type)},
                                            {"shape", Json::Array(tensor.shape.begin(), tensor.shape.end())},
                                            {"data_offsets", Json::Array{offsets_[t], end}}});
  }
  header_ = std::string(8, '\0') + to_string(Json(std::move(entries)));
  header_.resize((header_.size() + 7) / 8 * 8, ' ');
  write_element(header_.data(), u64, 0, header_.size() - 8);
}

void OutputFile::write(std::size_t tensor, std::int64_t offset, std::string_view bytes) const {
  write_at(std::ssize(header_) + offsets_[tensor] + offset, bytes);
}

void OutputFile::write_at(std::int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(file_, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail_to_write();
    bytes.remove_prefix(written);
    offset += written;
  }
}

void OutputFile::commit() {
  write_at(0, header_);
  if (fsync(file_) != 0) fail_to_write();
  // A link cannot replace a file, so even a nameless draft is renamed.
  const std::string self = fmt::format("/proc/self/fd/{}", file_);
  if (!has_name_ && linkat(AT_FDCWD, self.c_str(), AT_FDCWD, draft_.c_str(), AT_SYMLINK_FOLLOW) != 0) fail_to_write();
  has_name_ = true;
  if (rename(draft_.c_str(), path_.c_str()) != 0) fail_to_write();
  has_name_ = false;
}

void OutputFile::fail_to_write() const {
  fail_system("cannot write {}: {}", path_, std::generic_category().message(errno));
}

}  // namespace frit::audit
