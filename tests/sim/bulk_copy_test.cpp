// Bulk copies and tensor maps.
#include "tests/sim/hopper.h"

namespace frit::sim::testing {
namespace {

constexpr char kSource[] = R"(
struct alignas(64) Map { char bytes[128]; };
#define KERNEL(name) extern "C" __global__ void name(int* p, int wrong)
#define MAP_KERNEL(name) extern "C" __global__ void name(const __grid_constant__ Map map, int* p, int x, int y, int bytes, int wrong)
__shared__ alignas(1024) int tile[512];
__shared__ u64 full;
void start() { if (T == 0) init(&full, 1); sync_cluster(); }
void commit() { PTX("cp.async.bulk.commit_group;" ::); }

KERNEL(loads) {
  if (wrong == 1) tile[T] = 0;
  start();
  if (T == 0) {
    expect(&full, wrong == 2 ? 128 : 256);
    bulk_load(tile, p + 512 + (wrong == 3), 128, &full);
    bulk_load(tile + 32, p + 512 + 32, 128, &full);
    if (wrong == 4) p[512] = -1;
  }
  if (wrong == 5) __syncthreads(); else if (wrong != 6 || T < 32) wait(&full, 0);
  p[T] = tile[63 - T];
}
KERNEL(refills) {
  start();
  for (int i = 0; i < 2; ++i) {
    if (T == 0) expect(&full, 256), bulk_load(tile, p + 512, 256, &full);
    wait(&full, i);
    p[64 * i + T] = tile[T];
    if (wrong != 1) proxy_fence();
    if (wrong != 2) __syncthreads();
  }
}
KERNEL(stores) {
  tile[T] = -T;
  if (wrong != 1) proxy_fence();
  __syncthreads();
  if (T != 0) return;
  PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256;" :: "l"(p), "r"(at(tile)));
  PTX("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 [%0], [%1], 256;" :: "l"(p + 64), "r"(at(tile)));
  commit();
  if (wrong == 2) return;
  if (wrong != 3) PTX("cp.async.bulk.wait_group.read 0;" ::);
  *(volatile int*)tile = 1;
  if (wrong != 4) PTX("cp.async.bulk.wait_group 0;" ::);
  p[128] = p[5];
}
// Each block loads half of the row, for both.
KERNEL(multicasts) {
  start();
  if (T == 0) {
    expect(&full, 256);
    PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 128, [%2], %3;"
        :: "r"(at(tile + 32 * B)), "l"(p + 512 + 32 * B), "r"(at(&full)), "h"((short)(wrong == 1 ? 7 : wrong == 2 ? 1 : 3)));
  }
  wait(&full, 0);
  p[B * 64 + T] = tile[T];
}
// Block 0 fills block 1 twice, and is told between that the first copy has ended.
KERNEL(refills_another) {
  __shared__ u64 empty;
  if (T == 0) init(&empty, 1);
  start();
  for (int i = 0; i < 2 && T == 0; ++i) {
    if (B == 1) expect(&full, 256), wait(&full, i);
    if (B == 1 && i == 0) arrive(&empty, 0);
    if (B == 1) continue;
    if (i == 1 && !wrong) wait(&empty, 0);
    PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];"
        :: "r"(at(tile, 1)), "l"(p + 512), "r"(at(&full, 1)));
  }
  __syncwarp();
  sync_cluster();
}
KERNEL(between_blocks) {
  tile[T] = B * 64 + T;
  proxy_fence();
  start();
  if (T == 0) {
    expect(&full, 256);
    PTX("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];"
        :: "r"(at(tile + 64, B ^ 1)), "r"(at(tile)), "r"(at(&full, B ^ 1)));
  }
  wait(&full, 0);
  p[B * 64 + T] = tile[64 + T];
  if (!wrong) sync_cluster();
}

MAP_KERNEL(loads_box) {
  start();
  if (T == 0) {
    expect(&full, bytes);
    PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
        :: "r"(at(tile + 4 * (wrong == 1))), "l"(wrong == 2 ? (void*)p : &map), "r"(x + (wrong == 3)), "r"(y), "r"(at(&full)));
  }
  wait(&full, 0);
  for (int i = T; i < bytes / 4; i += 64) p[i] = tile[i];
}
MAP_KERNEL(stores_box) {
  for (int i = T; i < bytes / 4; i += 64) tile[i] = -i;
  proxy_fence();
  __syncthreads();
  if (T != 0) return;
  PTX("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" :: "l"(&map), "r"(x), "r"(wrong ? -1 : y), "r"(at(tile)));
  commit();
  PTX("cp.async.bulk.wait_group.read 0;" ::);
}
)";

// A matrix of 20 rows of 38 words, 40 words apart.
struct MapOptions {
  CUdeviceptr address = 0;
  cuuint64_t sizes[2] = {38, 20};
  cuuint64_t stride = 160;
  cuuint32_t box[2] = {8, 16};
  cuuint32_t steps[2] = {1, 1};
  int swizzle = 0;
  CUtensorMapDataType type = CU_TENSOR_MAP_DATA_TYPE_INT32;
  CUtensorMapFloatOOBfill fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
};

class SimBulkCopy : public ::testing::Test {
 protected:
  static const std::string& ptx() {
    static const std::string text = compile(std::string(kHopperPrelude) + kSource);
    return text;
  }
  CUresult encode(const MapOptions& options) {
    void* address = reinterpret_cast<void*>(options.address != 0 ? options.address : matrix.address());
    return cuTensorMapEncodeTiled(&map, options.type, 2, address, options.sizes, &options.stride, options.box,
                                  options.steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                  static_cast<CUtensorMapSwizzle>(options.swizzle), CU_TENSOR_MAP_L2_PROMOTION_NONE,
                                  options.fill);
  }
  std::vector<int> run(const char* kernel, unsigned blocks = 1) const {
    check(program.launch(kernel, {.blocks = blocks, .threads = 64, .cluster = blocks}, data.address(), 0));
    return data.read();
  }
  std::vector<int> load_box(int x, int y, int words) const {
    check(program.launch("loads_box", {1, 64}, map, data.address(), x, y, 4 * words, 0));
    std::vector<int> values = data.read();
    values.resize(words);
    return values;
  }

  const Program program{ptx()};
  const Buffer<int> data{counting(1024)}, matrix{counting(800)};
  CUtensorMap map{};
};

TEST_F(SimBulkCopy, RangesInEveryDirection) {
  std::vector<int> values = run("stores");
  EXPECT_EQ(values[9], -9);
  EXPECT_EQ(values[64 + 9], 64);
  EXPECT_EQ(values[128], -5);
  EXPECT_EQ(run("loads")[3], 512 + 60);
  values = run("between_blocks", 2);
  for (int i = 0; i < 128; ++i) ASSERT_EQ(values[i], i ^ 64);
  fritSimResetCounters();
  values = run("multicasts", 2);
  for (int i = 0; i < 128; ++i) ASSERT_EQ(values[i], 512 + i % 64);
  FritSimCounters counters{};
  fritSimCounters(&counters);
  EXPECT_EQ(counters.sectors_loaded, 8U);
}

TEST_F(SimBulkCopy, BoxesAreSwizzledAndFilled) {
  // The manual's table: which chunk lies at each position of each 128 bytes. Narrower swizzles use its first rows.
  const char* const table[] = {"01234567", "10325476", "23016745", "32107654",
                               "45670123", "54761032", "67452301", "76543210"};
  for (int swizzle = 0; swizzle <= 3; ++swizzle) {
    const int width = 4 << swizzle;
    check(encode({.box = {static_cast<cuuint32_t>(width), 16}, .swizzle = swizzle}));
    for (const auto& [x, y] : {std::pair{4, 2}, {-4, -3}, {36, 10}}) {
      std::vector<int> expected(16 * width);
      for (int i = 0; i < 16 * width; ++i) {
        const int from = i / 32 * 32 + (table[i / 32 % (1 << swizzle)][i % 32 / 4] - '0') * 4 + i % 4;
        const int row = y + from / width, column = x + from % width;
        expected[i] = row >= 0 && row < 20 && column >= 0 && column < 38 ? row * 40 + column : 0;
      }
      EXPECT_EQ(load_box(x, y, 16 * width), expected) << swizzle << " at " << x << ", " << y;
    }
  }
}

TEST_F(SimBulkCopy, ElementStridesNanFillAndANewAddress) {
  check(encode({.box = {4, 5},
                .steps = {1, 2},
                .type = CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
                .fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA}));
  std::vector<int> values = load_box(36, 1, 12);
  EXPECT_EQ(values[9], 5 * 40 + 37);
  EXPECT_NE(as<float>(values[10]), as<float>(values[10]));
  check(cuTensorMapReplaceAddress(&map, reinterpret_cast<void*>(matrix.address() + 16)));
  EXPECT_EQ(load_box(0, 0, 12)[4], 84);
}

TEST_F(SimBulkCopy, AStoreIsClippedToTheTensor) {
  check(encode({}));
  check(program.launch("stores_box", {1, 64}, map, data.address(), 32, 10, 512, 0));
  std::vector<int> expected = counting(800);
  for (int row = 10; row < 20; ++row) {
    for (int column = 32; column < 38; ++column) expected[row * 40 + column] = -((row - 10) * 8 + column - 32);
  }
  EXPECT_EQ(matrix.read(), expected);
}

TEST_F(SimBulkCopy, BadMapsAreRefused) {
  const MapOptions bad[] = {{.address = matrix.address() + 4},
                            {.sizes = {38, 0}},
                            {.stride = 152},
                            {.box = {6, 16}},
                            {.box = {8, 257}},
                            {.steps = {1, 9}},
                            {.box = {16, 16}, .swizzle = 1},
                            {.fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA}};
  for (const MapOptions& options : bad) EXPECT_EQ(encode(options), CUDA_ERROR_INVALID_VALUE) << &options - bad;
  use_device(89);
  EXPECT_EQ(encode({}), CUDA_ERROR_NOT_SUPPORTED);
}

TEST_F(SimBulkCopy, Faults) {
  expect_caught(program, {1, 64},
                {{"loads", 1, "missing proxy fence"},
                 {"loads", 2, "wrong transaction count"},
                 {"loads", 3, "misaligned", CUDA_ERROR_MISALIGNED_ADDRESS},
                 {"loads", 4, "changed before the wait"},
                 {"loads", 5, "copy in flight"},
                 {"loads", 6, "an asynchronous operation wrote"},
                 {"refills", 1, "missing proxy fence"},
                 {"refills", 2, "shared race"},
                 {"stores", 1, "missing proxy fence"},
                 {"stores", 2, "early exit"},
                 {"stores", 3, "read in flight"},
                 {"stores", 4, "a bulk store that has not completed"}},
                data.address());
  expect_caught(program, {.blocks = 2, .threads = 64, .cluster = 2},
                {{"multicasts", 1, "not in the cluster", CUDA_ERROR_ILLEGAL_ADDRESS},
                 {"multicasts", 2, "wrong transaction count", CUDA_ERROR_LAUNCH_TIMEOUT},
                 {"refills_another", 1, "copy in flight"},
                 {"between_blocks", 1, "early exit"}},
                data.address());
  check(encode({}));
  expect_caught(program, {1, 64},
                {{"loads_box", 1, "not a multiple of 128", CUDA_ERROR_MISALIGNED_ADDRESS},
                 {"loads_box", 2, "never encoded", CUDA_ERROR_ILLEGAL_INSTRUCTION},
                 {"loads_box", 3, "offset in the tensor's row", CUDA_ERROR_MISALIGNED_ADDRESS},
                 {"stores_box", 1, "negative coordinate", CUDA_ERROR_ILLEGAL_INSTRUCTION}},
                map, data.address(), 0, 0, 512);
}

}  // namespace
}  // namespace frit::sim::testing
