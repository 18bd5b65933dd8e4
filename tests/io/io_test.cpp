#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include "checkpoint/io/npy.h"
#include "checkpoint/io/safetensors.h"
#include "tests/io/scratch.h"

namespace frit {
namespace {

using namespace std::string_literals;
using Sizes = std::vector<std::int64_t>;

std::string entry(const std::string& name, const std::string& type, const std::string& shape, int begin, int end) {
  return '"' + name + R"(":{"dtype":")" + type + R"(","shape":)" + shape + R"(,"data_offsets":[)" +
         std::to_string(begin) + "," + std::to_string(end) + "]}";
}

HostTensor tensor_of(DType type, Sizes shape, std::string bytes) {
  return {type, std::move(shape), SharedBytes::own(std::move(bytes))};
}

void save(const std::string& path, const std::vector<NamedTensor>& tensors) { write_safetensors(path, tensors); }

TEST(Safetensors, ReadsAndWritesEveryType) {
  const std::tuple<const char*, DType, int> kTypes[] = {{"F64", f64, 16},
                                                        {"F32", f32, 8},
                                                        {"F16", f16, 4},
                                                        {"BF16", bf16, 4},
                                                        {"F8_E4M3", e4m3, 2},
                                                        {"F8_E5M2", e5m2, 2},
                                                        {"F8_E4M3FNUZ", e4m3fnuz, 2},
                                                        {"F8_E5M2FNUZ", e5m2fnuz, 2},
                                                        {"F4", e2m1, 1},
                                                        {"F8_E8M0", e8m0, 2},
                                                        {"BOOL", boolean, 2},
                                                        {"I8", i8, 2},
                                                        {"I16", i16, 4},
                                                        {"I32", i32, 8},
                                                        {"I64", i64, 16},
                                                        {"U8", u8, 2},
                                                        {"U16", u16, 4},
                                                        {"U32", u32, 8},
                                                        {"U64", u64, 16}};
  const Scratch scratch;
  for (const auto& [name, type, size] : kTypes) {
    const std::string data = "0123456789abcdef"s.substr(0, size);
    std::string header = "{" + entry("x", name, "[1,2]", 0, size) + "}";
    const HostTensor tensor = SafetensorsFile(scratch.put("in", safetensors_bytes(header, data))).tensor("x");
    EXPECT_EQ(tensor.type, type);
    EXPECT_EQ(tensor.shape, Sizes({1, 2}));
    EXPECT_EQ(tensor.bytes.view, data);

    save(scratch.path("out"), {{"x", tensor}});
    while (header.size() % 8 != 0) header += ' ';
    EXPECT_EQ(scratch.get("out"), safetensors_bytes(header, data));
  }
}

TEST(Safetensors, TakesAnyOrderAlignmentAndRank) {
  const Scratch scratch;
  const std::string header = R"({"__metadata__":{"note":"a:[\"{"},)" + entry("a", "F32", "[]", 4, 8) + "," +
                             entry("empty", "F16", "[3,0]", 1, 1) + "," + entry("six", "F6_E2M3", "[4]", 1, 4) + "," +
                             entry("z", "U8", "[1]", 0, 1) + "}  ";
  const SafetensorsFile file(scratch.put("f", safetensors_bytes(header, "zsixAAAA")));
  EXPECT_EQ(file.names(), std::vector<std::string>({"z", "empty", "six", "a"}));
  EXPECT_EQ(file.tensor("a").bytes.view, "AAAA");
  EXPECT_EQ(file.tensor("a").shape, Sizes());
  EXPECT_EQ(file.tensor("empty").shape, Sizes({3, 0}));
  EXPECT_TRUE(refuses([&] { file.tensor("six"); }, {"F6_E2M3"}));
  EXPECT_TRUE(refuses([&] { file.tensor("emtpy"); }, {"no tensor 'emtpy'; it has 'empty'"}));
}

TEST(Safetensors, MappedTensorOutlivesTheFileAndItsReplacement) {
  const Scratch scratch;
  const std::string data(1 << 20, 'x');
  const std::string path =
      scratch.put("f", safetensors_bytes("{" + entry("x", "U8", "[1048576]", 0, 1 << 20) + "}", data));
  const HostTensor tensor = SafetensorsFile(path).tensor("x");
  write_file(path, "short");
  EXPECT_TRUE(tensor.bytes.view == data);
}

TEST(Safetensors, NamesEachFault) {
  const auto one = [](const std::string& type, const std::string& shape, int begin, int end) {
    return "{" + entry("x", type, shape, begin, end) + "}";
  };
  const std::string x = entry("x", "U8", "[4]", 0, 4);
  const std::pair<std::string, const char*> kFaults[] = {
      {"", "truncated"},
      {"version https://git-lfs.github.com/spec/v1", "Git LFS"},
      {safetensors_bytes("[]", ""), "not a safetensors file"},
      {std::string(8, '\xff') + "{}", "limit"},
      {safetensors_bytes("{" + x + "}", "").substr(0, 20), "truncated"},
      {safetensors_bytes("{" + x + "}", "123"), "truncated: 'x' ends at byte 4"},
      {safetensors_bytes("{" + x + "}", "12345"), "no tensor"},
      {safetensors_bytes("{" + x, "1234"), "not valid JSON"},
      {safetensors_bytes("{\"\xff\":1}", ""), "not valid JSON"},
      {safetensors_bytes("{\"x\":" + std::string(1000000, '['), ""), "deep"},
      {safetensors_bytes("{" + x + "," + x + "}", "1234"), "repeated key"},
      {safetensors_bytes("{" + x + "," + entry("y", "U8", "[2]", 2, 4) + "}", "1234"), "overlaps"},
      {safetensors_bytes(R"({"x":3})", ""), "dtype"},
      {safetensors_bytes(one("U8", "[2]", 2, 4), "1234"), "gap of 2"},
      {safetensors_bytes(one("F32", "[2]", 0, 4), "1234"), "takes 8 bytes"},
      {safetensors_bytes(one("F4", "[3]", 0, 2), "12"), "whole bytes"},
      {safetensors_bytes(one("U8", "[-1]", 0, 0), ""), "shape"},
      {safetensors_bytes(one("U8", "[1.5]", 0, 0), ""), "shape"},
      {safetensors_bytes(one("U8", "[4294967296,4294967296]", 0, 0), ""), "too large"},
      {safetensors_bytes(one("U8", "[0]", 4, 0), "1234"), "data_offsets"},
  };
  const Scratch scratch;
  for (const auto& [bytes, cause] : kFaults) {
    const std::string path = scratch.put("bad.safetensors", bytes);
    EXPECT_TRUE(refuses([&] { return SafetensorsFile(path); }, {path, cause})) << cause;
  }
}

TEST(Safetensors, WritesWideTypesFirstAndEscapesNames) {
  const Scratch scratch;
  save(scratch.path("f"), {{"a\"b", tensor_of(u8, {1}, "1")}, {"c", tensor_of(f32, {}, "4444")}});
  std::string header = "{" + entry("c", "F32", "[]", 0, 4) + "," + entry("a\\\"b", "U8", "[1]", 4, 5) + "}";
  while (header.size() % 8 != 0) header += ' ';
  EXPECT_EQ(scratch.get("f"), safetensors_bytes(header, "44441"));
}

TEST(Safetensors, RefusesWhatTheFormatCannotHold) {
  const Scratch scratch;
  const std::string path = scratch.path("f");
  const HostTensor byte = tensor_of(u8, {1}, "1");
  EXPECT_TRUE(refuses([&] { save(path, {{"q", tensor_of(e2m1, {3}, "12")}}); }, {"even number"}));
  EXPECT_TRUE(refuses([&] { save(path, {{"__metadata__", byte}}); }, {"__metadata__"}));
  EXPECT_TRUE(refuses([&] { save(path, {{"x", byte}, {"x", byte}}); }, {"two tensors"}));
  EXPECT_EQ(scratch.file_count(), 0);
}

TEST(Npy, ReadsEveryLayout) {
  const struct {
    std::string header, stored;
    std::optional<DType> declared;
    DType type;
    Sizes shape;
    std::string bytes;
  } kCases[] = {
      {npy_header("<f4", "(2,)"), "abcdefgh", {}, f32, {2}, "abcdefgh"},
      {npy_header(">f4", "(2,)"), "abcdefgh", {}, f32, {2}, "dcbahgfe"},
      {npy_header(">i8", "()"), "abcdefgh", {}, i64, {}, "hgfedcba"},
      {npy_header("|b1", "(0, 3)", "True"), "", {}, boolean, {0, 3}, ""},
      {npy_header("|u1", "(2, 3)", "True"), "adbecf", {}, u8, {2, 3}, "abcdef"},
      {npy_header("|i1", "(2, 3, 2)", "True"), "agciekbhdjfl", {}, i8, {2, 3, 2}, "abcdefghijkl"},
      {npy_header(">f2", "(2, 2)", "True"), "AaCcBbDd", {}, f16, {2, 2}, "aAbBcCdD"},
      {npy_header("<V2", "(1,)"), "ab", bf16, bf16, {1}, "ab"},
      {npy_header(">u2", "(1,)"), "ab", bf16, bf16, {1}, "ba"},
      {npy_header("<f1", "(1,)"), "a", e5m2, e5m2, {1}, "a"},
      {npy_header("|V1", "(3,)"), "\x01\x0f\x07", e2m1, e2m1, {3}, "\xf1\x07"},
      {R"({"shape":(1L,2L),"fortran_order":False,"descr":"|u1"})", "ab", {}, u8, {1, 2}, "ab"},
  };
  const Scratch scratch;
  for (const auto& test : kCases) {
    const HostTensor tensor = read_npy(scratch.put("f", npy_bytes(test.header, test.stored)), test.declared);
    EXPECT_EQ(tensor.type, test.type) << test.header;
    EXPECT_EQ(tensor.shape, test.shape) << test.header;
    EXPECT_EQ(tensor.bytes.view, test.bytes) << test.header;
  }
}

TEST(Npy, ReadsTheLongHeaderOfVersion2) {
  const Scratch scratch;
  std::string header = npy_header("|u1", "(2,)");
  header.resize(0x10001, ' ');
  EXPECT_EQ(read_npy(scratch.put("f", "\x93NUMPY\2\0\1\0\1\0"s + header + "ab")).bytes.view, "ab");
}

TEST(Npy, NamesEachFault) {
  const std::pair<std::string, const char*> kFaults[] = {
      {"\x93NUM", "truncated"},
      {"PK\3\4 an archive", "not a .npy file"},
      {"\x93NUMPY\x09 and more", "version 9"},
      {npy_bytes(npy_header("<f4", "(2,)"), "").substr(0, 30), "truncated"},
      {npy_bytes(npy_header("<f4", "(2,)"), "1234567"), "truncated: f32[2] takes 8 bytes"},
      {npy_bytes(npy_header("<f4", "(1,)"), "12345"), "too long"},
      {npy_bytes(npy_header("<c8", "(1,)"), "12345678"), "'<c8'"},
      {npy_bytes(npy_header("|O", "(1,)"), "pickle"), "'|O'"},
      {npy_bytes(npy_header("<V2", "(1,)"), "12"), "must be declared"},
      {npy_bytes(npy_header("<f4", "(-1,)"), ""), "a size"},
      {npy_bytes(npy_header("<f4", "(4294967296, 4294967296)"), ""), "too large"},
      {npy_bytes(npy_header("<f4", "(1,)", "0"), "1234"), "malformed"},
      {npy_bytes("{'descr': [('a', '<f4')]}", ""), "structured"},
      {npy_bytes("{'descr': '<f4'}", ""), "lacks"},
  };
  const Scratch scratch;
  for (const auto& [bytes, cause] : kFaults) {
    const std::string path = scratch.put("bad.npy", bytes);
    EXPECT_TRUE(refuses([&] { read_npy(path); }, {path, cause})) << cause;
  }
  const std::string path = scratch.put("half.npy", npy_bytes(npy_header("<f2", "(1,)"), "12"));
  EXPECT_TRUE(refuses([&] { read_npy(path, bf16); }, {"cannot be declared as bf16"}));
}

TEST(Npy, WritesWhatNumpyWrites) {
  const Scratch scratch;
  const auto written = [&](const HostTensor& tensor) {
    write_npy(scratch.path("f"), tensor);
    return scratch.get("f");
  };
  const auto saved = [](std::string header, const std::string& data) {
    header.resize(117, ' ');
    return npy_bytes(header + "\n", data);
  };
  EXPECT_EQ(written(tensor_of(f16, {1, 2}, "abcd")), saved(npy_header("<f2", "(1, 2)"), "abcd"));
  EXPECT_EQ(written(tensor_of(bf16, {}, "ab")), saved(npy_header("<u2", "()"), "ab"));
  EXPECT_EQ(written(tensor_of(e2m1, {3}, "\xf1\x07")), saved(npy_header("|u1", "(3,)"), "\x01\x0f\x07"));
}

// Whatever a damaged file holds, it is refused or gives tensors of the size that their shapes say.
TEST(Files, SurviveRandomDamage) {
  const Scratch scratch;
  const std::string originals[] = {npy_bytes(npy_header(">i2", "(2, 3)", "True"), "abcdefghijkl"),
                                   safetensors_bytes("{" + entry("x", "I16", "[2,3]", 0, 12) + "}", "abcdefghijkl")};
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string bytes = originals[round % 2];
    for (int hit = 0; hit <= round % 3; ++hit) bytes[random() % bytes.size()] = bytes[random() % bytes.size()];
    const std::string path = scratch.put(std::to_string(round), bytes);
    try {
      const HostTensor tensor = round % 2 ? SafetensorsFile(path).tensor("x") : read_npy(path);
      EXPECT_EQ(std::ssize(tensor.bytes.view), byte_count(tensor.type, element_count(tensor.shape).value()));
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), Error::Kind::input) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
  EXPECT_LT(refused, 2000);
}

TEST(Files, FailedWriteKeepsTheEarlierFile) {
  const Scratch scratch;
  const std::string path = scratch.put("f", "earlier");
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{1 << 20, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  EXPECT_THROW(write_file(path, std::string(2 << 20, 'x')), Error);
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(scratch.get("f"), "earlier");
  EXPECT_EQ(scratch.file_count(), 1);
}

TEST(Files, WriteFollowsALinkAndKeepsTheMode) {
  const Scratch scratch;
  const std::string target = scratch.put("target", "earlier");
  ASSERT_EQ(chmod(target.c_str(), 0600), 0);
  ASSERT_EQ(symlink("target", scratch.path("link").c_str()), 0);
  write_file(scratch.path("link"), "later");
  EXPECT_EQ(scratch.get("target"), "later");
  EXPECT_EQ(*llvm::sys::fs::getPermissions(target), 0600);
}

TEST(Files, TextIsReadAsEditorsSaveIt) {
  const Scratch scratch;
  for (const std::string& bytes :
       {"a\xc3\xa9"s, "\xef\xbb\xbf\x61\xc3\xa9"s, "\xff\xfe\x61\0\xe9\0"s, "\xfe\xff\0a\0\xe9"s}) {
    EXPECT_EQ(read_text(scratch.put("f", bytes)), "a\xc3\xa9");
  }
  EXPECT_TRUE(refuses([&] { read_text(scratch.put("odd", "\xff\xfe\x61")); }, {"odd", "UTF-16"}));
}

TEST(Files, BadPathsAreInputErrors) {
  const Scratch scratch;
  EXPECT_TRUE(refuses([&] { read_file(scratch.path("absent")); }, {"absent", "No such file"}));
  EXPECT_TRUE(refuses([&] { read_file(scratch.path("")); }, {"directory"}));
  EXPECT_TRUE(refuses([&] { write_file(scratch.path("absent/f"), "x"); }, {"absent/f", "No such file"}));
  EXPECT_TRUE(refuses([&] { write_file(scratch.path(""), "x"); }, {"directory"}));
}

}  // namespace
}  // namespace frit
