#include "runtime/disk_cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdarg>

#include "frit/counters.h"
#include "tests/io/scratch.h"

namespace {

// The linker sends frit's calls of these functions here. The one named fails with the error given.
std::string_view failing_call;
int failing_error = 0;

bool fails(std::string_view call) {
  if (call == failing_call) errno = failing_error;
  return call == failing_call;
}

}  // namespace

extern "C" {
int __real_open(const char*, int, ...);
ssize_t __real_read(int, void*, size_t);
ssize_t __real_pwrite(int, const void*, size_t, off_t);
int __real_close(int);
int __real_rename(const char*, const char*);
int __real_lockf(int, int, off_t);

int __wrap_open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = creates ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return fails("open") || (creates && fails("create")) ? -1 : __real_open(path, flags, mode);
}
ssize_t __wrap_read(int file, void* to, size_t size) { return fails("read") ? -1 : __real_read(file, to, size); }
// A disk that fills takes part of a write first.
ssize_t __wrap_pwrite(int file, const void* from, size_t size, off_t offset) {
  if (!fails("write")) return __real_pwrite(file, from, size, offset);
  return size > 100 ? __real_pwrite(file, from, size - 100, offset) : -1;
}
int __wrap_close(int file) {
  const int result = __real_close(file);
  return fails("close") ? -1 : result;
}
int __wrap_rename(const char* from, const char* to) { return fails("rename") ? -1 : __real_rename(from, to); }
int __wrap_lockf(int file, int command, off_t size) { return fails("lockf") ? -1 : __real_lockf(file, command, size); }
}

namespace frit {
namespace {

using namespace std::chrono_literals;

std::string key(int number) { return fmt::format("{:064x}", number); }
std::string entry(int number) { return key(number) + ".frit-code"; }

Code code(int number, std::size_t bytes = 200) {
  return {key(number),       "sm_90", "NVRTC 13.0", fmt::format("ptx {}", number), std::string(bytes, '\0'),
          {{"k", 32, 64, 0}}};
}

class DiskCacheTest : public ::testing::Test {
 protected:
  void TearDown() override { failing_call = {}; }

  bool holds(int number) const {
    const std::optional<Code> found = cache.load(key(number));
    EXPECT_TRUE(!found || found->ptx == code(number).ptx);
    return found.has_value();
  }

  void set_age(const std::string& name, int seconds) const {
    const timespec times[] = {{0, UTIME_OMIT}, {time(nullptr) - seconds, 0}};
    ASSERT_EQ(utimensat(AT_FDCWD, scratch.path(name).c_str(), times, 0), 0);
  }

  Scratch scratch;
  DiskCache cache{scratch.path(""), 100000};
};

TEST_F(DiskCacheTest, ABadEntryIsAMissAndIsRepaired) {
  cache.store(code(1));
  cache.store(code(2));
  const std::string sound = scratch.get(entry(1));
  std::vector<std::string> damaged = {scratch.get(entry(2)), sound + "x"};
  for (std::size_t at = 0; at < sound.size(); ++at) {
    damaged.push_back(sound.substr(0, at));
    damaged.emplace_back(sound)[at] ^= 0x10;
  }
  const std::uint64_t faults = counters().disk_faults;
  for (const std::string& bytes : damaged) {
    scratch.put(entry(1), bytes);
    ASSERT_FALSE(holds(1));
    cache.store(code(1));
    ASSERT_TRUE(holds(1));
  }
  EXPECT_EQ(counters().disk_faults - faults, damaged.size());
}

TEST_F(DiskCacheTest, APipeOrALinkInAnEntrysPlaceIsAMiss) {
  ASSERT_EQ(mkfifo(scratch.path(entry(1)).c_str(), 0600), 0);
  ASSERT_EQ(symlink(scratch.put("precious", "text").c_str(), scratch.path(entry(2)).c_str()), 0);
  for (const int number : {1, 2}) {
    EXPECT_FALSE(holds(number));
    cache.store(code(number));
    EXPECT_TRUE(holds(number));
  }
  EXPECT_EQ(scratch.get("precious"), "text");
}

TEST_F(DiskCacheTest, SurvivesAFullDiskAReadOnlyFolderAndNetworkErrors) {
  cache.store(code(1));
  const int files = scratch.file_count();
  const std::pair<std::string_view, int> faults[] = {
      {"write", ENOSPC}, {"create", EROFS}, {"close", EDQUOT}, {"rename", ESTALE}, {"open", EIO}};
  for (const auto& fault : faults) {
    const std::uint64_t before = counters().disk_faults;
    std::tie(failing_call, failing_error) = fault;
    {
      const DiskCache::Lock lock(cache, key(2));
      cache.store(code(2));
    }
    const bool still_reads = holds(1);
    failing_call = {};
    EXPECT_EQ(still_reads, fault.first != "open") << fault.first;
    EXPECT_GT(counters().disk_faults, before) << fault.first;
    EXPECT_EQ(scratch.file_count(), files) << fault.first;
  }
  std::tie(failing_call, failing_error) = std::pair("read", ESTALE);
  EXPECT_FALSE(holds(1));
  std::tie(failing_call, failing_error) = std::pair("lockf", ENOLCK);
  EXPECT_FALSE(DiskCache::Lock(cache, key(2), 1h).is_held());
}

TEST_F(DiskCacheTest, WithNoUsableFolderItHoldsNothing) {
  for (const DiskCache& none :
       {DiskCache("", 1000), DiskCache(scratch.path("off"), 0), DiskCache(scratch.put("file", "") + "/a", 1000)}) {
    EXPECT_FALSE(DiskCache::Lock(none, key(1)).is_held());
    none.store(code(1));
    EXPECT_FALSE(none.load(key(1)));
  }
  EXPECT_EQ(scratch.file_count(), 1);
}

TEST_F(DiskCacheTest, DropsTheLeastRecentlyUsed) {
  constexpr int kLast = 40;
  for (int number = 0; number <= kLast; ++number) {
    cache.store(code(number, 9000));
    set_age(entry(number), 1000 - number);
    ASSERT_TRUE(holds(0)) << number;
    ASSERT_LE(cache.usage().bytes, cache.max_bytes());
    if (number % 7 == 0) scratch.put("frit-tally", "");
  }
  const auto kept = static_cast<int>(cache.usage().entries);
  EXPECT_GE(kept, 8);
  for (int number = 1; number <= kLast; ++number) EXPECT_EQ(holds(number), number > kLast - kept + 1) << number;
}

TEST_F(DiskCacheTest, SweepsUpAfterAProcessThatDiedLongAgo) {
  const std::string old_draft = key(1) + ".1-a.frit-draft";
  scratch.put(old_draft, "old");
  set_age(old_draft, 100000);
  scratch.put(key(1) + ".2-b.frit-draft", "new");
  cache.store(code(1));
  EXPECT_EQ(scratch.get(old_draft), "");
  EXPECT_EQ(scratch.get(key(1) + ".2-b.frit-draft"), "new");
}

TEST_F(DiskCacheTest, IsPrivateToItsUser) {
  const auto others_rights = [&](const std::string& name) {
    struct stat status {};
    return stat(scratch.path(name).c_str(), &status) == 0 ? static_cast<int>(status.st_mode & 077) : -1;
  };
  DiskCache(scratch.path("a/b"), 1000).store(code(1));
  EXPECT_EQ(others_rights("a"), 0);
  EXPECT_EQ(others_rights("a/b"), 0);

  ASSERT_EQ(chmod(scratch.path("").c_str(), 01777), 0);
  cache.store(code(1));
  EXPECT_EQ(others_rights(entry(1)), 0);
  EXPECT_TRUE(holds(1));
  const bool can_give_away = chown(scratch.path(entry(1)).c_str(), geteuid() + 1, -1) == 0;
  EXPECT_EQ(holds(1), !can_give_away);
}

TEST_F(DiskCacheTest, VerifyAndClearTouchOnlyItsOwnFiles) {
  const std::string foreign[] = {"notes.txt", key(7), key(7) + ".cubin", "mine.frit-code", entry(7) + ".bak"};
  for (const std::string& name : foreign) scratch.put(name, "kept");
  for (const int number : {1, 2, 3}) cache.store(code(number));
  scratch.put(entry(2), "rubbish");
  EXPECT_EQ(cache.usage().entries, 3);
  const std::vector<std::string> removed = cache.verify();
  ASSERT_EQ(removed.size(), 1);
  EXPECT_NE(removed[0].find(entry(2)), std::string::npos);
  EXPECT_EQ(cache.clear().entries, 2);
  EXPECT_EQ(scratch.file_count(), std::size(foreign));
  for (const std::string& name : foreign) EXPECT_EQ(scratch.get(name), "kept");
}

TEST_F(DiskCacheTest, ALockIsGivenUpOnIfItsOwnerHangsAndIsFreedIfItDies) {
  const pid_t owner = fork();
  if (owner == 0) {
    const DiskCache::Lock lock(cache, key(1));
    raise(SIGSTOP);
    _exit(0);
  }
  ASSERT_EQ(waitpid(owner, nullptr, WUNTRACED), owner);
  EXPECT_FALSE(DiskCache::Lock(cache, key(1), 20ms).is_held());
  EXPECT_TRUE(DiskCache::Lock(cache, key(2), 0ms).is_held());
  kill(owner, SIGKILL);
  waitpid(owner, nullptr, 0);
  EXPECT_TRUE(DiskCache::Lock(cache, key(1), 0ms).is_held());
}

}  // namespace
}  // namespace frit
