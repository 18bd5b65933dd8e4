#include "checkpoint/io/folder.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>

#include "support/atomic_file.h"
#include "support/error.h"

namespace frit {
namespace {

namespace fs = llvm::sys::fs;

// The real path of an existing folder that a rename can replace, with nothing lost.
std::string replaceable(const std::string& path) {
  if (!fs::is_directory(path)) fail("cannot write the folder {}: there is a file of that name", path);
  std::error_code error;
  if (fs::directory_iterator(path, error) != fs::directory_iterator()) {
    fail("{} already holds files, and is never replaced; remove it, or name a new folder", path);
  }
  llvm::SmallString<256> real;
  fs::UniqueID own, parent;
  if (error || fs::real_path(path, real) || fs::getUniqueID(real, own) || fs::getUniqueID(real + "/..", parent)) {
    fail_to_write(path);
  }
  if (own.getDevice() != parent.getDevice() || fs::equivalent(real, ".")) {
    fail("{} is the current folder or a mount point, so it cannot be put in place whole; name a folder in it", path);
  }
  return real.str().str();
}

}  // namespace

std::set<std::string> list_folder(const std::string& path) {
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator at(path, error), end; !error && at != end; at.increment(error)) {
    const std::string name = llvm::sys::path::filename(at->path()).str();
    if (!name.starts_with('.')) names.insert(name);
  }
  if (error) fail("cannot read {}: {}", path, error.message());
  return names;
}

AtomicFolder::AtomicFolder(std::string path) : path_(std::move(path)), target_(path_) {
  while (target_.size() > 1 && target_.ends_with('/')) target_.pop_back();
  if (fs::exists(target_)) target_ = replaceable(target_);
  // A rename is atomic only within one file system, so the draft lies beside the target.
  llvm::SmallString<32> name;
  fs::createUniquePath(".frit-%%%%%%%%%%%%", name, /*MakeAbsolute=*/false);
  temporary_ = target_.substr(0, target_.rfind('/') + 1) + name.c_str();
  if (mkdir(temporary_.c_str(), 0777) != 0) fail_to_write(path_);
}

AtomicFolder::~AtomicFolder() {
  if (!temporary_.empty()) fs::remove_directories(temporary_);
}

void AtomicFolder::copy(const std::string& source, const std::string& name) const {
  fs::file_status status;
  std::error_code error = fs::status(source, status);
  if (error) fail("cannot read {}: {}", source, error.message());
  if (fs::is_directory(status)) {
    if (mkdir(path_of(name).c_str(), 0777) != 0) fail_to_write(path_);
    for (const std::string& inner : list_folder(source)) {
      copy(fmt::format("{}/{}", source, inner), fmt::format("{}/{}", name, inner));
    }
  } else if (fs::is_regular_file(status)) {
    error = fs::copy_file(source, path_of(name));
    if (error) fail_system("cannot copy {} to {}: {}", source, path_, error.message());
  }
}

void AtomicFolder::commit() {
  // This fails if files have appeared in the target since the check.
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_to_write(path_);
  temporary_.clear();
}

}  // namespace frit
