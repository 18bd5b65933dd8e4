#include "support/atomic_file.h"

#include <fcntl.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/Support/FileSystem.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>
#include <utility>

#include "support/error.h"

namespace frit {
namespace {

std::string follow_links(const std::string& path) {
  llvm::SmallString<256> real;
  return llvm::sys::fs::real_path(path, real) ? path : std::string(real);
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

std::string unique_word() { return fmt::format("{}-{:08x}", getpid(), std::random_device()()); }

}  // namespace

void fail_to_write(const std::string& path) {
  const int code = errno;
  const bool bad_path = code == ENOENT || code == ENOTDIR || code == EISDIR || code == EACCES || code == EROFS ||
                        code == ENAMETOOLONG || code == ELOOP;
  throw Error(bad_path ? Error::Kind::input : Error::Kind::system,
              fmt::format("cannot write {}: {}", path, std::generic_category().message(code)));
}

AtomicFile::AtomicFile(std::string path)
    : path_(std::move(path)),
      target_(follow_links(path_)),
      temporary_(fmt::format("{}.frit-{}.tmp", folder_of(target_), unique_word())),
      is_durable_(true) {
  if (path_.empty()) fail("the name of the file to write is empty");
  struct stat earlier {};
  const bool exists = stat(path_.c_str(), &earlier) == 0;
  if (!exists && errno != ENOENT) fail_to_write(path_);
  if (exists && !S_ISREG(earlier.st_mode)) {
    fail("cannot write {}: it is {}", path_, S_ISDIR(earlier.st_mode) ? "a directory" : "not a regular file");
  }
  create(0666);
  if (exists) fchmod(file_, earlier.st_mode & 0777);  // not every file system has modes
}

AtomicFile::AtomicFile(std::string path, Disposable how)
    : path_(std::move(path)),
      target_(path_),
      temporary_(fmt::format("{}.{}{}", path_, unique_word(), kLeftoverSuffix)),
      is_durable_(false) {
  create(how.mode);
}

// A rename is atomic only within one file system, so the file is made beside the target. One with no name leaves
// nothing behind even if the process is killed, but not every file system has those.
void AtomicFile::create(mode_t mode) {
  const std::string folder = folder_of(target_) + ".";
  if (access("/proc/self/fd", F_OK) == 0) file_ = open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
  has_name_ = file_ < 0;
  if (has_name_) file_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (file_ < 0) fail_to_write(path_);
}

AtomicFile::~AtomicFile() {
  if (file_ >= 0) close(file_);
  if (has_name_) unlink(temporary_.c_str());
}

void AtomicFile::write(std::int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(file_, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) fail_to_write(path_);
    bytes.remove_prefix(written);
    offset += written;
  }
}

void AtomicFile::commit() {
  if (is_durable_ && fsync(file_) != 0) fail_to_write(path_);
  // A link cannot replace a file, so even a nameless file is renamed.
  const std::string self = fmt::format("/proc/self/fd/{}", file_);
  if (!has_name_ && linkat(AT_FDCWD, self.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    fail_to_write(path_);
  }
  has_name_ = true;
  if (close(std::exchange(file_, -1)) != 0) fail_to_write(path_);  // where NFS reports a failed write
  if (rename(temporary_.c_str(), target_.c_str()) != 0) fail_to_write(path_);
  has_name_ = false;
}

}  // namespace frit
