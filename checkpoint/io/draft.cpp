#include "checkpoint/io/draft.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <random>
#include <system_error>

#include "support/error.h"

namespace frit {
namespace {

std::string follow_links(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(realpath(path.c_str(), nullptr), std::free);
  return real ? real.get() : path;
}

}  // namespace

void fail_to_write(const std::string& path) {
  const int code = errno;
  const bool bad_path = code == ENOENT || code == ENOTDIR || code == EISDIR || code == EACCES || code == EROFS ||
                        code == ENAMETOOLONG || code == ELOOP;
  throw Error(bad_path ? Error::Kind::input : Error::Kind::system,
              fmt::format("cannot write {}: {}", path, std::generic_category().message(code)));
}

Draft::Draft(std::string path) : path_(std::move(path)), target_(follow_links(path_)) {
  if (path_.empty()) fail("the name of the file to write is empty");
  struct stat earlier {};
  const bool exists = stat(path_.c_str(), &earlier) == 0;
  if (!exists && errno != ENOENT) fail_to_write(path_);
  if (exists && !S_ISREG(earlier.st_mode)) {
    fail("cannot write {}: it is {}", path_, S_ISDIR(earlier.st_mode) ? "a directory" : "not a regular file");
  }

  // A rename is atomic only within one file system, so the draft lies beside the target. One with no name leaves
  // nothing behind even if the process is killed, but not every file system has those.
  const std::string folder = target_.substr(0, target_.rfind('/') + 1);
  name_ = fmt::format("{}.frit-{}-{:08x}.tmp", folder, getpid(), std::random_device()());
  if (access("/proc/self/fd", F_OK) == 0) file_ = open((folder + ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  has_name_ = file_ < 0;
  if (has_name_) file_ = open(name_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file_ < 0) fail_to_write(path_);
  if (exists) fchmod(file_, earlier.st_mode & 0777);  // not every file system has modes
}

Draft::~Draft() {
  close(file_);
  if (has_name_) unlink(name_.c_str());
}

void Draft::write(std::int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(file_, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail_to_write(path_);
    bytes.remove_prefix(written);
    offset += written;
  }
}

void Draft::commit() {
  if (fsync(file_) != 0) fail_to_write(path_);
  // A link cannot replace a file, so even a nameless draft is renamed.
  const std::string self = fmt::format("/proc/self/fd/{}", file_);
  if (!has_name_ && linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    fail_to_write(path_);
  }
  has_name_ = true;
  if (rename(name_.c_str(), target_.c_str()) != 0) fail_to_write(path_);
  has_name_ = false;
}

}  // namespace frit
