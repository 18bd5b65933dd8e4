// fuzz_readers --TARGET CORPUS [libFuzzer's options]. The target's seeds are added to the corpus folder.

#include <llvm/Support/FileSystem.h>

#include <cstdint>
#include <functional>

#include "checkpoint/io/file.h"
#include "support/error.h"
#include "support/text.h"
#include "tests/readers/targets.h"

namespace {
const frit::ReaderTarget* chosen = nullptr;
}

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  using namespace frit;
  for (const ReaderTarget& target : reader_targets()) {
    if (*argc > 2 && (*argv)[1] == fmt::format("--{}", target.name)) chosen = &target;
  }
  if (chosen == nullptr) {
    fail("usage: fuzz_readers --{} CORPUS", join(reader_targets(), "|--", std::mem_fn(&ReaderTarget::name)));
  }
  if (!llvm::sys::fs::is_directory((*argv)[2])) return 0;  // one input, to reproduce a failure
  int number = 0;
  for (const std::string& seed : chosen->seeds()) write_file(fmt::format("{}/seed-{}", (*argv)[2], number++), seed);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  frit::accepts(*chosen, {reinterpret_cast<const char*>(data), size});
  return 0;
}
