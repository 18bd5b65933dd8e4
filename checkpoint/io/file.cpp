#include "checkpoint/io/file.h"

#include <fcntl.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "support/atomic_file.h"
#include "support/error.h"
#include "support/text.h"

namespace frit {
namespace {

bool is_stream(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

void write_in_place(const std::string& path, std::span<const std::string_view> pieces) {
  const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (file < 0) fail_to_write(path);
  const auto closer = llvm::make_scope_exit([&] { close(file); });
  for (std::string_view rest : pieces) {
    while (!rest.empty()) {
      const ssize_t written = write(file, rest.data(), rest.size());
      if (written < 0 && errno != EINTR) fail_to_write(path);
      if (written > 0) rest.remove_prefix(written);
    }
  }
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

std::string read_text(const std::string& path) {
  const SharedBytes file = read_file(path);
  const llvm::ArrayRef<char> bytes(file.view.data(), file.view.size());
  if (!llvm::hasUTF16ByteOrderMark(bytes)) return std::string(without_byte_order_mark(file.view));
  std::string converted;
  if (!llvm::convertUTF16ToUTF8String(bytes, converted)) fail("{} starts as UTF-16 text, but is not that", path);
  return converted;
}

bool has_extension(std::string_view path, std::string_view extension) {
  return llvm::StringRef(path).take_back(extension.size()).lower() == extension;
}

void write_file(const std::string& path, std::span<const std::string_view> pieces) {
  if (is_stream(path)) return write_in_place(path, pieces);
  AtomicFile file(path);
  std::int64_t offset = 0;
  for (const std::string_view piece : pieces) {
    file.write(offset, piece);
    offset += std::ssize(piece);
  }
  file.commit();
}

void check_output(const std::string& path, std::span<const std::string> inputs) {
  if (is_stream(path)) return;
  for (const std::string& input : inputs) {
    if (llvm::sys::fs::equivalent(input, path)) fail("{} is an input, and cannot also be the output", path);
  }
  const AtomicFile trial(path);
}

}  // namespace frit
