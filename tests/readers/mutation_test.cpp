// A quick, seeded stand-in for scripts/fuzz-readers, which runs libFuzzer on the same targets.

#include <gtest/gtest.h>

#include "tests/harness/random.h"
#include "tests/readers/targets.h"

namespace frit {
namespace {

std::string mutated(std::string bytes, testing::Random& random) {
  for (int edits = 1 + random.below(3); edits > 0 && !bytes.empty(); --edits) {
    const int at = random.below(bytes.size());
    switch (random.below(4)) {
      case 0: bytes[at] = static_cast<char>(random.bits()); break;
      case 1: bytes[at] = static_cast<char>(bytes[at] ^ 1 << random.below(8)); break;
      case 2: bytes.erase(at, 1 + random.below(8)); break;
      default: bytes.insert(at, bytes.substr(random.below(bytes.size()), 1 + random.below(8)));
    }
  }
  return bytes;
}

TEST(Readers, AcceptOrRefuseWhateverTheyAreGiven) {
  testing::Random random(1);
  for (const ReaderTarget& target : reader_targets()) {
    SCOPED_TRACE(target.name);
    int refused = 0;
    for (const std::string& seed : target.seeds()) {
      ASSERT_NO_THROW(target.read(seed)) << seed;
      for (int round = 0; round < 1000; ++round) refused += accepts(target, mutated(seed, random)) ? 0 : 1;
    }
    EXPECT_GT(refused, 100);
  }
}

}  // namespace
}  // namespace frit
