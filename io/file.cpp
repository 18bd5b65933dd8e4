#include "io/file.h"

#include <fcntl.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/MemoryBuffer.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <system_error>

#include "support/error.h"

namespace frit {
namespace {

[[noreturn]] void fail_to_write(const std::string& path) {
  const int code = errno;
  const bool bad_path = code == ENOENT || code == ENOTDIR || code == EISDIR || code == EACCES || code == EROFS ||
                        code == ENAMETOOLONG || code == ELOOP;
  throw Error(bad_path ? Error::Kind::input : Error::Kind::system,
              fmt::format("cannot write {}: {}", path, std::generic_category().message(code)));
}

// Leaves the cause of a failure in errno.
bool write_all(int file, std::span<const std::string_view> pieces) {
  for (std::string_view rest : pieces) {
    while (!rest.empty()) {
      const ssize_t written = write(file, rest.data(), rest.size());
      if (written < 0 && errno != EINTR) return false;
      if (written > 0) rest.remove_prefix(written);
    }
  }
  return true;
}

void write_in_place(const std::string& path, std::span<const std::string_view> pieces) {
  const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (file < 0) fail_to_write(path);
  const auto closer = llvm::make_scope_exit([&] { close(file); });
  if (!write_all(file, pieces)) fail_to_write(path);
}

std::string follow_links(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(realpath(path.c_str(), nullptr), std::free);
  return real ? real.get() : path;
}

}  // namespace

SharedBytes SharedBytes::own(std::string bytes) {
  auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {*owner, owner};
}

SharedBytes read_file(const std::string& path) {
  auto buffer = llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!buffer) fail("cannot read {}: {}", path, buffer.getError().message());
  const std::string_view view((*buffer)->getBufferStart(), (*buffer)->getBufferSize());
  return {view, std::move(*buffer)};
}

void write_file(const std::string& path, std::span<const std::string_view> pieces) {
  struct stat earlier {};
  const bool exists = stat(path.c_str(), &earlier) == 0;
  if (exists && !S_ISREG(earlier.st_mode)) return write_in_place(path, pieces);

  // A rename is atomic only within one file system, so the draft lies beside the target.
  const std::string target = follow_links(path);
  const std::string folder = target.substr(0, target.rfind('/') + 1);
  const std::string draft = fmt::format("{}.frit-{}-{:08x}.tmp", folder, getpid(), std::random_device()());
  const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) fail_to_write(path);
  const auto closer = llvm::make_scope_exit([&] { close(file); });
  auto discard = llvm::make_scope_exit([&] { unlink(draft.c_str()); });
  if (exists) fchmod(file, earlier.st_mode & 0777);  // not every file system has modes
  if (!write_all(file, pieces) || fsync(file) != 0 || rename(draft.c_str(), target.c_str()) != 0) fail_to_write(path);
  discard.release();
}

}  // namespace frit
