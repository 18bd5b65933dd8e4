#include "runtime/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/FileSystem.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <memory>
#include <system_error>
#include <thread>

#include "runtime/counters.h"
#include "runtime/environment.h"
#include "support/atomic_file.h"
#include "support/error.h"

namespace frit {
namespace {

// A file is frit's if its name is a key and one of these, or is the tally.
constexpr std::string_view kEntry = ".frit-code";
constexpr std::string_view kLock = ".frit-lock";
constexpr std::string_view kTuning = ".frit-tuning";
constexpr std::string_view kLeftover = AtomicFile::kLeftoverSuffix;
constexpr std::string_view kTally = "frit-tally";
constexpr std::size_t kKeyLength = 64;

constexpr std::uint64_t kTallyUnit = 1024;
constexpr off_t kMaxEntryBytes = off_t{1} << 28;
constexpr std::time_t kAbandonedSeconds = 3600;

// A link could lead outside the folder, and opening a pipe would wait.
constexpr int kOpenFlags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;

[[noreturn]] void fail_to(std::string_view verb, const std::string& path) {
  fail_system("cannot {} {}: {}", verb, path, std::generic_category().message(errno));
}

void note_fault(std::string_view text) {
  count(&Counters::disk_faults);
  log_line(fmt::format("cache: {}", text));
}

// A failure shows when a file is made there.
void make_private_folders(const std::string& folder) {
  (void)llvm::sys::fs::create_directories(folder, /*IgnoreExisting=*/true, llvm::sys::fs::owner_all);
}

bool is_open_to_all(const std::string& folder) {
  struct stat status {};
  return stat(folder.c_str(), &status) != 0 || (status.st_mode & S_IWOTH) != 0;
}

// The folder's mode decides who shares the cache, except that one like /tmp is shared with nobody.
mode_t file_mode(const std::string& folder) { return is_open_to_all(folder) ? 0600 : 0666; }

void remove_file(const std::string& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT) fail_to("remove", path);
}

// One of the suffixes above, or nothing for a name that is not frit's.
std::string_view suffix_of(std::string_view name) {
  if (name.find_first_not_of("0123456789abcdef") != kKeyLength) return {};
  for (const std::string_view suffix : {kEntry, kLock, kTuning}) {
    if (name.substr(kKeyLength) == suffix) return suffix;
  }
  return name.ends_with(kLeftover) ? kLeftover : std::string_view();
}

}  // namespace

std::string encode_cache_entry(const Code& code) {
  ByteWriter writer;
  write_code(writer, code);
  return seal(kCacheEntryKind, writer.bytes());
}

Code decode_cache_entry(std::string_view bytes, std::string_view key) {
  ByteReader reader(unseal(kCacheEntryKind, bytes));
  Code code = read_code(reader);
  reader.expect_end();
  if (code.key != key) fail("it holds another key's code");
  return code;
}

struct DiskCache::File {
  std::string key;
  std::string path;
  std::string_view suffix;
  std::uint64_t bytes;
  std::pair<std::time_t, long> used;
};

DiskCache DiskCache::from_environment() { return {environment().cache_dir, environment().cache_max_bytes}; }

std::string DiskCache::path_of(std::string_view key, std::string_view suffix) const {
  return fmt::format("{}/{}{}", folder_, key, suffix);
}

// The file is read, not mapped: a mapping of a file that someone shortens is a crash.
std::optional<std::string> DiskCache::read_bytes(const std::string& path, bool mark_used) const {
  const int file = open(path.c_str(), O_RDONLY | kOpenFlags);
  if (file < 0 && (errno == ENOENT || errno == ENOTDIR)) return std::nullopt;
  if (file < 0) fail_to("open", path);
  const auto closer = llvm::make_scope_exit([&] { close(file); });
  struct stat status {};
  if (fstat(file, &status) != 0) fail_to("read", path);
  if (!S_ISREG(status.st_mode) || status.st_size > kMaxEntryBytes) fail("it is not a frit cache entry");
  if (status.st_uid != geteuid() && status.st_uid != 0 && is_open_to_all(folder_)) {
    fail("it is another user's, in a folder that anyone can write to");
  }
  std::string bytes(status.st_size, '\0');
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t got = ::read(file, bytes.data() + done, bytes.size() - done);
    if (got < 0 && errno != EINTR) fail_to("read", path);
    if (got == 0) bytes.resize(done);
    if (got > 0) done += got;
  }
  if (mark_used) futimens(file, nullptr);  // access times are often switched off
  return bytes;
}

void DiskCache::write_bytes(const std::string& path, std::string_view bytes) const {
  make_private_folders(folder_);
  // What a power cut leaves of it is refused when it is read.
  AtomicFile file(path, AtomicFile::Disposable{file_mode(folder_)});
  file.write(0, bytes);
  file.commit();
}

std::optional<Code> DiskCache::read(const std::string& key, bool mark_used) const {
  const std::optional<std::string> bytes = read_bytes(path_of(key, kEntry), mark_used);
  return bytes ? std::optional(decode_cache_entry(*bytes, key)) : std::nullopt;
}

std::string DiskCache::load_tuning(const std::string& key) const try {
  return is_enabled() ? read_bytes(path_of(key, kTuning), /*mark_used=*/false).value_or("") : "";
} catch (const Error& error) {
  log_line(fmt::format("cache: the tuning records {} are passed over: {}", key, error.what()));
  return "";
}

bool DiskCache::store_tuning(const std::string& key, std::string_view text) const try {
  if (is_enabled()) write_bytes(path_of(key, kTuning), text);
  return is_enabled();
} catch (const Error& error) {
  note_fault(error.what());
  return false;
}

std::optional<Code> DiskCache::load(const std::string& key) const {
  if (!is_enabled()) return std::nullopt;
  try {
    return read(key, /*mark_used=*/true);
  } catch (const Error& error) {
    note_fault(fmt::format("entry {} is passed over: {}", key, error.what()));
    return std::nullopt;
  }
}

void DiskCache::store(const Code& code) const {
  const std::string bytes = is_enabled() ? encode_cache_entry(code) : "";
  if (bytes.empty() || bytes.size() > max_bytes_) return;
  try {
    write_bytes(path_of(code.key, kEntry), bytes);
    if (may_be_full_after(bytes.size())) trim();
  } catch (const std::exception& error) {
    note_fault(error.what());
  }
}

// Listing a large folder takes longer than a compile. So each writer appends to the tally a byte for each KiB that it
// adds, which needs no lock, and the folder is listed only when the tally passes the limit or is lost.
bool DiskCache::may_be_full_after(std::uint64_t added_bytes) const {
  const int file = open(path_of("", kTally).c_str(), O_WRONLY | O_APPEND | kOpenFlags);
  if (file < 0) return true;
  const auto closer = llvm::make_scope_exit([&] { close(file); });
  const std::string marks(added_bytes / kTallyUnit + 1, '\0');
  struct stat status {};
  if (::write(file, marks.data(), marks.size()) != std::ssize(marks) || fstat(file, &status) != 0) return true;
  return status.st_size <= std::ssize(marks) || status.st_size * kTallyUnit > max_bytes_;
}

void DiskCache::trim() const {
  // The tally restarts before the listing, so what others add meanwhile is counted at least once.
  const int tally =
      open(path_of("", kTally).c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | kOpenFlags, file_mode(folder_));
  const auto closer = llvm::make_scope_exit([&] {
    if (tally >= 0) close(tally);
  });
  std::vector<File> entries;
  std::uint64_t total = 0;
  for (File& file : own_files()) {
    if (file.suffix == kEntry) {
      total += file.bytes;
      entries.push_back(std::move(file));
    } else if (file.suffix != kTuning && std::time(nullptr) - file.used.first > kAbandonedSeconds) {
      unlink(file.path.c_str());
    }
  }
  // Some room is left, or every later store would list the folder again. The newest entry always stays.
  const std::uint64_t goal = max_bytes_ - max_bytes_ / 8;
  std::sort(entries.begin(), entries.end(), [](const File& a, const File& b) { return a.used < b.used; });
  for (std::size_t i = 0; total > goal && i + 1 < entries.size(); ++i) {
    if (unlink(entries[i].path.c_str()) == 0 || errno == ENOENT) total -= entries[i].bytes;
  }
  const std::string marks(total / kTallyUnit + 1, '\0');
  if (tally >= 0 && ::write(tally, marks.data(), marks.size()) != std::ssize(marks)) {
    unlink(path_of("", kTally).c_str());
  }
}

std::vector<DiskCache::File> DiskCache::own_files() const {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(folder_.c_str()), closedir);
  if (!folder && errno == ENOENT) return {};
  if (!folder) fail_to("list", folder_);
  std::vector<File> files;
  while (const dirent* item = readdir(folder.get())) {
    const std::string_view name = item->d_name;
    const std::string_view suffix = suffix_of(name);
    struct stat status {};
    if (suffix.empty() || fstatat(dirfd(folder.get()), item->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
    if (!S_ISREG(status.st_mode)) continue;
    files.push_back({std::string(name.substr(0, kKeyLength)),
                     path_of(name, ""),
                     suffix,
                     static_cast<std::uint64_t>(status.st_size),
                     {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}});
  }
  return files;
}

DiskCache::Usage DiskCache::usage() const {
  Usage usage;
  for (const File& file : own_files()) {
    usage.entries += file.suffix == kEntry ? 1 : 0;
    usage.bytes += file.bytes;
  }
  return usage;
}

std::vector<std::string> DiskCache::verify() const {
  std::vector<std::string> removed;
  for (const File& file : own_files()) {
    try {
      if (file.suffix == kEntry) read(file.key, /*mark_used=*/false);
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::system) throw;
      remove_file(file.path);
      removed.push_back(fmt::format("{}: {}", file.path, error.what()));
    }
  }
  return removed;
}

DiskCache::Usage DiskCache::clear() const {
  if (folder_.empty()) return {};
  const Usage before = usage();
  for (const File& file : own_files()) remove_file(file.path);
  remove_file(path_of("", kTally));
  return before;
}

// A POSIX record lock: it works over NFS, and a forked child does not inherit it. It does not keep threads apart; the
// memory cache does that.
DiskCache::Lock::Lock(const DiskCache& cache, const std::string& key, std::chrono::milliseconds patience)
    : path_(cache.path_of(key, kLock)) {
  if (!cache.is_enabled()) return;
  make_private_folders(cache.folder_);
  const int file = open(path_.c_str(), O_WRONLY | O_CREAT | kOpenFlags, file_mode(cache.folder_));
  if (file < 0) return;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (lockf(file, F_TLOCK, 0) != 0) {
    const bool is_taken = errno == EACCES || errno == EAGAIN || errno == EINTR;
    if (!is_taken || std::chrono::steady_clock::now() >= deadline) {
      note_fault(fmt::format("going on without {}: {}", path_,
                             is_taken ? "its holder is taking too long" : std::generic_category().message(errno)));
      if (!is_taken) unlink(path_.c_str());
      close(file);
      return;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  file_ = file;
}

// Those who wait have the file open, and each looks for the entry once it has the lock.
DiskCache::Lock::~Lock() {
  if (!is_held()) return;
  unlink(path_.c_str());
  close(file_);
}

}  // namespace frit
