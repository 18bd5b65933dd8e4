// Single instructions and PTX syntax. The expected values are worked out from the PTX manual's definitions.
#include <gtest/gtest.h>

#include "tests/sim/harness.h"

namespace frit::sim::testing {
namespace {

std::string module_with(const std::string& body, const std::string& target = "sm_100a") {
  return ".version 8.8\n.target " + target + R"(
    .address_size 64
    .visible .entry k(.param .u64 out) {
      .reg .b32 r, x, y; .reg .b16 h, g; .reg .b64 w, address; .reg .pred p, q;
      )" +
         body + R"(
      ld.param.u64 address, [out];
      st.global.b32 [address], r;
    })";
}

struct Example {
  const char* body;  // leaves its result in r
  uint32_t expected;
};

TEST(SimPtx, Instructions) {
  const Example examples[] = {
      {"lop3.b32 r, 0xf0, 0xcc, 0xaa, 0x1a;", 0x1a},
      {"prmt.b32 r, 0x83020100, 0x07060504, 0xb715;", 0xff070105},
      {"prmt.b32.f4e r, 0x03020100, 0x07060504, 1;", 0x04030201},
      {"prmt.b32.b4e r, 0x03020100, 0x07060504, 1;", 0x06070001},
      {"bfe.s32 r, 0xa50, 8, 4;", 0xfffffffa},
      {"bfe.u32 r, 0xf0000000, 30, 8;", 3},
      {"bfe.s32 r, 0x80000000, 40, 4;", ~0U},
      {"bfi.b32 r, 0xabc, 0x11111111, 8, 8;", 0x1111bc11},
      {"brev.b32 r, 6;", 0x60000000},
      {"bfind.u32 r, 0x90;", 7},
      {"bfind.s32 r, -1;", ~0U},
      {"bfind.shiftamt.u32 r, 0x90;", 24},
      {"fns.b32 r, 0xaaaaaaaa, 2, 3;", 7},
      {"fns.b32 r, 0xaaaaaaaa, 2, -1;", 1},
      {"fns.b32 r, 0xaaaaaaaa, 2, -2;", ~0U},
      {"fns.b32 r, 0xaaaaaaaa, 2, 0;", ~0U},
      {"fns.b32 r, 0xaaaaaaaa, 3, 0;", 3},
      {".shared .b32 s; st.shared.b32 [s], 5; red.shared.min.s32 [s], -1; atom.shared.exch.b32 r, [s], 9;", ~0U},
      {".shared .b32 s; st.shared.b32 [s], 0; red.shared.dec.u32 [s], 6; red.shared.xor.b32 [s], 3; "
       "atom.acq_rel.cta.shared.or.b32 r, [s], 9;",
       5},
      {"ld.param.u64 w, [out]; st.global.b32 [w], 0xbc004000; mov.b16 h, 0x3c00; "
       "atom.global.v2.f16.max.noftz {h, g}, [w], {h, h}; ld.global.b32 r, [w];",
       0x3c004000},
      {"mov.b32 r, 3; pmevent 1; pmevent.mask 0xff;", 3},
      {"shl.b32 r, 1, 32;", 0},
      {"shr.s32 r, -8, 100;", ~0U},
      {"add.sat.s32 r, 0x7fffffff, 5;", 0x7fffffff},
      {"div.s32 r, 0x80000000, -1;", 0x80000000},
      {"max.s16x2 r, 0xffff0001, 0x00028000;", 0x00020001},
      {"dp4a.s32.u32 r, 0xff020304, 0xff010101, 1000;", 754},
      {"sub.cc.u32 x, 0, 1; subc.u32 r, 10, 3;", 6},
      {"add.cc.u32 x, -1, 1; addc.u32 r, 10, 3;", 14},
      {"cvt.sat.s8.s32 r, -300;", 0xffffff80},
      {"cvt.pack.sat.u8.s32.b32 r, 300, -1, 0x1234;", 0x1234ff00},
      {"cvt.rzi.s32.f32 r, 0f7fc00000;", 0},
      {"cvt.rzi.s32.f64 r, 0d7ff8000000000000;", 0x80000000},
      {"cvt.rni.u32.f32 r, -3.0;", 0},
      {"cvt.rni.s32.f32 r, 2.5;", 2},
      {"cvt.rmi.s32.f32 r, 1.0e+20;", 0x7fffffff},
      {"cvt.rn.satfinite.f16x2.f32 r, 0f7f800000, -1.0e9;", 0x7bfffbff},
      {"cvt.rn.relu.bf16x2.f32 r, -1.0, 1.0;", 0x3f80},
      {"cvt.rna.tf32.f32 r, 0fbf801000;", 0xbf802000},
      {"cvt.rna.tf32.f32 r, 0f3f800fff;", 0x3f800000},
      {"cvt.rn.tf32.f32 r, 0f3f801000;", 0x3f800000},
      {"cvt.rna.satfinite.tf32.f32 r, 0f7f7fffff;", 0x7f7fe000},
      {"elect.sync x|p, 1; selp.b32 r, x, 9, p;", 0},
      {"cvt.sat.f32.f32 r, 0f7fc00000;", 0},
      {"add.ftz.f32 r, 0f80000001, 0f80000000;", 0x80000000},
      {"mul.ftz.f32 r, 0f00800000, 0.5;", 0},
      {"min.f32 r, 0f00000000, 0f80000000;", 0x80000000},
      {"max.f32 r, 0f7fc00000, 1.0;", 0x3f800000},
      {"max.NaN.f32 r, 0f7fc00000, 1.0;", 0x7fffffff},
      {"max.xorsign.abs.f32 r, 2.0, -1.0;", 0xc0000000},
      {"max.abs.f32 r, 1.0, 0.5, -2.0;", 0x40000000},
      {"mov.b64 w, 0x3f80000040000000; add.rn.f32x2 w, w, w; mov.b64 {x, r}, w;", 0x40000000},
      // 1.5 * (1 + 2^-7) is a tie, and an addend of -2^-126 must decide it.
      {"mov.b32 x, 0x3fc0; mov.b32 y, 0x3f81; mov.b32 r, 0x8080; fma.rn.bf16x2 r, x, y, r;", 0x3fc1},
      {"slct.b32.f32 r, 1, 2, 0f80000000;", 1},
      {"slct.b32.s32 r, 1, 2, -1;", 2},
      {"set.lo.f32.u32 r, 1, -1;", 0x3f800000},
      {"set.ne.u32.f32 r, 0f7fc00000, 1.0;", 0},
      {"mov.pred q, 0; setp.gt.and.s32 p|q, 1, 2, !q; selp.b32 r, 1, 2, q;", 1},
      {"mov.b32 x, 0x3c000000; mov.b32 y, 0; setp.gt.f16x2 p|q, x, y; selp.b32 r, 2, 0, q; @p add.s32 r, r, 1;", 2},
      {"testp.subnormal.f32 p, 0f00000001; selp.b32 r, 1, 0, p;", 1},
      {"mov.b32 x, 0x11223344; mov.b32 {h, g}, x; mov.b32 r, {g, h};", 0x33441122},
      {"ex2.approx.f32 r, 0f80000000;", 0x3f800000},
      {"ex2.approx.f32 r, 0fff800000;", 0},
      {"rcp.approx.f32 r, 0f80000000;", 0xff800000},
      {"lg2.approx.ftz.f32 r, 0f00000001;", 0xff800000},
      {"tanh.approx.f32 r, 0f00123456;", 0x00123456},
      {"tanh.approx.f32 r, 0fff800000;", 0xbf800000},
      {"div.approx.f32 r, 0f7f000000, 0f7f000000;", 0},
      {"sqrt.approx.f32 r, -1.0;", 0x7fffffff},
      {"redux.sync.max.abs.f32 r, -2.0, -1;", 0x40000000},
      {"mov.b32 r, 1; {.reg.b32 r; mov.b32 r, 2; bra L; trap; L: } { bra L; trap; L: add.s32 r, r, 4; }", 5},
      {"mov.b32 x, 2; mov.b32 r, 0; T: .branchtargets A, B, C; brx.idx x, T; A: add.s32 r, r, 1; C: add.s32 r, r, 2; "
       "B: add.s32 r, r, 4;",
       6},
  };
  for (const Example& example : examples) {
    SCOPED_TRACE(example.body);
    const Program program(module_with(example.body), 100);
    const Buffer<uint32_t> out(1);
    check(program.launch("k", {1, 1}, out.address()));
    EXPECT_EQ(out.read()[0], example.expected);
  }
}

CUresult load(const std::string& image) {
  CUmodule module = nullptr;
  const CUresult result = cuModuleLoadData(&module, image.c_str());
  if (result == CUDA_SUCCESS) check(cuModuleUnload(module));
  return result;
}

TEST(SimPtx, WhatIsNotKnownIsRefusedAtLoad) {
  use_device(80);
  const std::pair<const char*, const char*> refusals[] = {
      {"frobnicate.b32 r, x;", "PTX line 6: unknown instruction 'frobnicate'"},
      {"add.wobbly.s32 r, x, y;", "unknown modifier '.wobbly'"},
      {"add.s32 r, x;", "too few operands"},
      {"add.s32 r, x, y, y;", "too many operands"},
      {"add.s32 r, x, z;", "unknown name 'z'"},
      {"bra NOWHERE;", "unknown label"},
      {"mov.b32 %tid.x, 1;", "must write to a register"},
      {"cvt.f16.f32 h, x;", "needs a rounding mode"},
      {"cvt.rn.satfinite.e4m3x2.f32 h, x, y;", "needs sm_89"},
      {"add.bf16x2 r, x, y;", "needs sm_90"},
      {"call vprintf;", "not defined"},
      {".shared .b8 big[49153];", "48 KiB"},
  };
  for (const auto& [body, reason] : refusals) {
    EXPECT_EQ(load(module_with(body, "sm_80")), CUDA_ERROR_INVALID_PTX) << body;
    EXPECT_NE(std::string(fritSimLastError()).find(reason), std::string::npos) << fritSimLastError();
  }
}

TEST(SimPtx, TruncatedTextIsRefused) {
  use_device(100);
  const std::string whole = module_with("@!p ld.global.v2.b32 {x, y}, [address+8]; /* note */");
  for (size_t size = whole.find(".entry") + 1; size < whole.size(); ++size) {
    EXPECT_EQ(load(whole.substr(0, size)), CUDA_ERROR_INVALID_PTX) << size;
  }
}

TEST(SimPtx, ImagesMustSuitTheDevice) {
  use_device(103);
  EXPECT_EQ(load("\177ELF\2\1\1"), CUDA_ERROR_NO_BINARY_FOR_GPU);
  EXPECT_EQ(load("not code"), CUDA_ERROR_INVALID_IMAGE);
  EXPECT_EQ(load(".version 9.5\n.target sm_75\n.address_size 64\n"), CUDA_SUCCESS);
  EXPECT_EQ(load(".version 10.0\n.target sm_75\n"), CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  for (const char* target : {"sm_75", "sm_100", "sm_100f", "sm_103a"})
    EXPECT_EQ(load(module_with("", target)), CUDA_SUCCESS) << target;
  for (const char* target : {"sm_120", "sm_100a", "sm_90a"})
    EXPECT_EQ(load(module_with("", target)), CUDA_ERROR_INVALID_PTX) << target;
}

TEST(SimPtx, AnEndlessLoopEnds) {
  const Program program(module_with("L: bra L;", "sm_90"));
  EXPECT_EQ(program.launch("k", {1, 1}, CUdeviceptr{0}), CUDA_ERROR_LAUNCH_TIMEOUT);
}

}  // namespace
}  // namespace frit::sim::testing
