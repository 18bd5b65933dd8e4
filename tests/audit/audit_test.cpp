#include "frit/audit.h"

#include <cmath>

#include "checkpoint/io/npy.h"
#include "checkpoint/io/safetensors.h"
#include "support/error.h"
#include "tests/audit/tensors.h"
#include "tests/cli/fixture.h"
#include "tests/harness/oracle.h"
#include "tests/harness/tensor.h"

namespace frit::testing {
namespace {

using cli::has;
using Verdict = TensorAudit::Verdict;
using Narrowing = cli::CommandLine;

constexpr DType kTargets[] = {f16, bf16, e4m3, e5m2, e4m3fnuz, e5m2fnuz, e2m1};

TensorView view_of(const HostTensor& tensor) { return {tensor.data(), tensor.type, tensor.shape}; }

TensorAudit audit_of(const std::vector<float>& values, DType to) {
  return audit_tensor("x", view_of(floats({std::ssize(values)}, values)), to);
}

double plain_error(const std::vector<float>& values, DType to, int scale_log2) {
  long double signal = 0, noise = 0;
  for (float value : values) {
    const long double x = std::ldexp(static_cast<long double>(value), scale_log2);
    const long double miss = exact_value(to, expected_cast(to, x, false)) - x;
    signal += x * x;
    noise += miss * miss;
  }
  return static_cast<double>(std::sqrt(noise / signal));
}

TEST_F(Narrowing, CountsAndConvertsEveryBoundaryAsTheFormatsDefine) {
  for (DType from : {f64, f32, f16, bf16}) {
    std::vector<Bits> elements = telling_elements(from);
    elements.resize(elements.size() / 2 * 2 + 2);
    const HostTensor x = tensor_of(from, {std::ssize(elements)}, elements);
    write_safetensors(scratch.path("in"), std::vector<NamedTensor>{{"x", x}});
    for (DType to : kTargets) {
      SCOPED_TRACE(fmt::format("{} to {}", dtype_name(from), dtype_name(to)));
      const Conversion conversion = convert_file(scratch.path("in"), to, scratch.path("out"));
      const std::vector<Bits> converted = elements_of(SafetensorsFile(scratch.path("out")).tensor("x"));
      std::array<std::int64_t, 5> counts = {};
      for (std::size_t i = 0; i < elements.size(); ++i) {
        const long double value = exact_value(from, elements[i]), size = std::fabs(value);
        if (!same_element(to, converted[i], expected_cast(to, value, false))) FAIL() << value;
        const long double result = exact_value(to, expected_cast(to, size, false, {Overflow::non_finite}));
        const bool overflows = to == e2m1 ? size >= 7 : !std::isfinite(result);
        const bool kinds[] = {value == 0, result > 0 && result < float_format(to).min_normal(),
                              result == 0 && value != 0, overflows && std::isfinite(value), !std::isfinite(value)};
        for (int k = 0; k < 5; ++k) counts[k] += kinds[k];
      }
      const TensorAudit a = audit_tensor("x", view_of(x), to);
      EXPECT_EQ((std::array{a.zero, a.subnormal, a.underflow, a.overflow, a.nonfinite}), counts);
      if (from == to) continue;
      EXPECT_EQ(std::tuple(conversion.underflow, conversion.overflow), std::tuple(counts[2], counts[3]));
    }
  }
}

TEST(Audit, FindsTheErrorAndTheBestScale) {
  for (float deviation : {1e-6F, 0.02F, 3e4F}) {
    const std::vector<float> values = weights(1000, deviation);
    for (DType to : kTargets) {
      const TensorAudit audit = audit_of(values, to);
      double least = HUGE_VAL;
      for (int scale_log2 = -20; scale_log2 < 40; ++scale_log2)
        least = std::min(least, plain_error(values, to, scale_log2));
      EXPECT_FLOAT_EQ(audit.error, plain_error(values, to, 0));
      EXPECT_FLOAT_EQ(audit.scaled_error, plain_error(values, to, audit.scale_log2));
      EXPECT_NEAR(audit.scaled_error, least, 2e-6 * least);
    }
  }
}

TEST(Audit, AddsUpThePartsOfALargeTensor) {
  std::vector<float> values(5'000'000, 1 + 0x1p-12F);
  values.front() = 0x1p-30F;
  values[3'000'000] = 0;
  values.back() = -3;
  const TensorAudit audit = audit_of(values, f16);
  EXPECT_EQ(audit.exponents, (std::map<int, std::int64_t>{{-30, 1}, {0, 4'999'997}, {1, 1}}));
  EXPECT_EQ(std::tuple(audit.zero, audit.underflow, audit.smallest, audit.largest), std::tuple(1, 1, 0x1p-30, 3.0));
  EXPECT_NEAR(audit.error, 0x1p-12 / (1 + 0x1p-12), 1e-9);
}

TEST(Audit, GivesVerdicts) {
  EXPECT_EQ(audit_of({}, f16).verdict, Verdict::harmless);
  EXPECT_EQ(audit_of({0, 1, 1e-6F, -HUGE_VALF}, f16).verdict, Verdict::harmless);
  EXPECT_EQ(audit_of({0, 1, -HUGE_VALF}, e4m3).verdict, Verdict::keep_wider);
  EXPECT_EQ(audit_of({1e-9F, 2e-9F}, f16).verdict, Verdict::needs_scale);
  EXPECT_EQ(audit_of({1e6F, 1}, f16).verdict, Verdict::needs_scale);
  EXPECT_EQ(audit_of({1e6F, 1e-9F}, f16).verdict, Verdict::keep_wider);
  const float data[4] = {};
  EXPECT_TRUE(refuses([&] { audit_tensor("x", TensorView(data, f32, {2}, {2}), f16); }, {"row-major"}));
}

TEST(Audit, PromisesNoScaleForDoublesThatNoneReaches) {
  for (const double size : {1e-300, 1e300}) {
    const double values[] = {0, size, -2 * size, HUGE_VAL};
    for (DType to : {f16, bf16}) {
      const TensorAudit audit = audit_tensor("x", TensorView(values, f64, {4}), to);
      EXPECT_EQ(std::tuple(audit.smallest, audit.largest, audit.scale_log2), std::tuple(size, 2 * size, 0));
      EXPECT_EQ(audit.verdict, Verdict::keep_wider);
    }
  }
}

TEST_F(Narrowing, ScalesWithTheBitsOfTheKernels) {
  struct Case {
    const char* scaling;
    DType to;
    const char* forward;
    const char* inverse;
    double error;
  };
  const Case cases[] = {
      {"tensor", e4m3, "quantize(x)", "dequantize(*q)", 0.03},
      {"token", e5m2, "quantize(x, e5m2, -1)", "dequantize(*q, -1)", 0.06},
      {"group", e4m3fnuz, "quantize(x, e4m3fnuz, 128)", "dequantize(*q, 128)", 0.03},
      {"tile", e4m3, "quantize(x, e4m3, (128, 128))", "dequantize(*q, (128, 128))", 0.03},
      {"mx", e4m3, "quantize_mx(x)", "dequantize_mx(*q)", 0.03},
      {"mx", e2m1, "quantize_mx(x, e2m1)", "dequantize_mx(*q)", 0.14},
      {"nvfp4", e2m1, "quantize_nvfp4(x)", "dequantize_nvfp4(*q)", 0.11},
  };
  std::vector<float> values = weights(128 * 256, 0.02F);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] *= i % 256 < 128 || i < 256 ? 0 : i < 512 ? 1e-37F : 1;
  const HostTensor x = floats({128, 256}, values);
  write_npy(scratch.path("x.npy"), x);
  const Device device = test_device();
  Tensor input(device, f32, x.shape);
  input.write(elements_of(x));
  for (const Case& c : cases) {
    SCOPED_TRACE(c.forward);
    convert_file(scratch.path("x.npy"), c.to, scratch.path("out"), {.scaling = c.scaling});
    const SafetensorsFile file(scratch.path("out"));
    const Program compiled(fmt::format("q = {}; return {}, q[0], q[1]{}", c.forward, c.inverse,
                                       file.contains("x_scale_2") ? ", q[2]" : ""),
                           {.device = device});
    std::vector<NamedArgument> arguments = {{"x", input.view()}};
    const std::vector<Output> outputs = compiled.outputs(arguments);
    std::vector<Tensor> results;
    for (const Output& output : outputs) {
      arguments.push_back({output.name, results.emplace_back(device, output.type, output.shape).view()});
    }
    compiled(arguments);
    const char* names[] = {"x", "x_scale", "x_scale_2"};
    for (std::size_t r = 1; r < results.size(); ++r) {
      const HostTensor stored = file.tensor(names[r - 1]);
      EXPECT_EQ(describe(stored.type, stored.shape), describe(outputs[r].type, outputs[r].shape));
      EXPECT_TRUE(elements_of(stored) == results[r].read()) << names[r - 1];
    }
    const std::vector<Bits> restored = results[0].read();
    long double signal = 0, noise = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      signal += values[i] * values[i];
      noise += std::pow(exact_value(f32, restored[i]) - values[i], 2);
    }
    EXPECT_LT(std::sqrt(noise / signal), c.error);
  }
}

TEST_F(Narrowing, ScalesEachPieceOfALargeTensor) {
  std::vector<float> values(2 * 768 * 256);
  std::vector<float> scales(2 * 6 * 2);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t tile = i / (128 * 256) * 2 + i % 256 / 128;
    scales[tile] = static_cast<float>(tile + 1);
    values[i] = 448 * scales[tile];
  }
  write_npy(scratch.path("x.npy"), floats({2, 768, 256}, values));
  convert_file(scratch.path("x.npy"), e4m3, scratch.path("out"), {.scaling = "tile"});
  const SafetensorsFile file(scratch.path("out"));
  EXPECT_EQ(elements_of(file.tensor("x_scale")), elements_of(floats({2, 6, 2}, scales)));
  EXPECT_TRUE(file.tensor("x").bytes.view == std::string(values.size(), '\x7e'));
}

TEST_F(Narrowing, ConvertsShardsWithTheirMetadata) {
  const std::string tiny(floats({2}, {1e-6F, -1e-9F}).bytes.view);
  scratch.put("a", safetensors_bytes(R"({"__metadata__":{"format":"pt"},)"
                                     R"("w":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}})",
                                     tiny));
  scratch.put("b", safetensors_bytes(R"({"ln.w":{"dtype":"F32","shape":[2],"data_offsets":[0,8]},)"
                                     R"("n":{"dtype":"BOOL","shape":[1],"data_offsets":[8,9]}})",
                                     tiny + "\1"));
  scratch.put("i.json",
              "\xef\xbb\xbf"
              R"({"weight_map":{"w":"a","ln.w":"b","n":"b"}})");
  const std::pair<std::string, std::vector<Bits>> policies[] = {
      {"gradual", {17, 0x8000}}, {"flush", {0, 0x8000}}, {"clamp", {17, 0x8001}}};
  for (const auto& [policy, expected] : policies) {
    const std::string printed =
        frit({"convert", "--keep", "[k-m]n.[a-z]", "i.json", "--to", "f16", "-o", "out", "--underflow", policy}).out;
    EXPECT_TRUE(has(printed, "1 narrowed, 1 kept"));
    EXPECT_EQ(bool(has(printed, policy == "flush" ? "2 became zero" : "1 became zero")), policy != "clamp");
    const SafetensorsFile file(scratch.path("out"));
    EXPECT_EQ(elements_of(file.tensor("w")), expected);
    EXPECT_EQ(file.tensor("ln.w").bytes.view, tiny);
    EXPECT_EQ(file.tensor("n").type, boolean);
  }
  EXPECT_TRUE(has(scratch.get("out"), R"("__metadata__":{"format":"pt"})"));
  EXPECT_EQ(audit_files({scratch.path("i.json")}, f16).tensors().size(), 2U);
  EXPECT_TRUE(has(frit({"convert", "i.json", "--to", "f16", "-o", "./b"}).err, "is an input"));

  const auto audit_index = [&](const char* text) { audit_files({scratch.put("bad.json", text)}, f16); };
  EXPECT_TRUE(refuses([&] { audit_index("[]"); }, {"no weight_map"}));
  EXPECT_TRUE(refuses([&] { audit_index(R"({"weight_map":{"w":"../a"}})"); }, {"beside the index"}));
  EXPECT_TRUE(refuses([&] { audit_index(R"({"weight_map":{"v":"a"}})"); }, {"'v', which a lacks"}));
}

TEST_F(Narrowing, FindsTheCheckpointInAFolder) {
  const std::string folder = scratch.path("");
  const auto tensor_count = [&] { return audit_files({folder}, f16).tensors().size(); };
  EXPECT_TRUE(refuses(tensor_count, {"no .safetensors file"}));
  write_safetensors(scratch.path("a.safetensors"), std::vector<NamedTensor>{{"a", floats({1}, {1})}});
  scratch.put("._a.safetensors", "what macOS leaves beside a copy");
  EXPECT_EQ(tensor_count(), 1U);
  write_safetensors(scratch.path("b.safetensors"), std::vector<NamedTensor>{{"b", floats({1}, {1})}});
  EXPECT_TRUE(refuses(tensor_count, {"several", "a.safetensors, ", "b.safetensors"}));
  scratch.put("model.safetensors.index.json", R"({"weight_map":{"a":"a.safetensors","b":"b.safetensors"}})");
  EXPECT_EQ(tensor_count(), 2U);
  EXPECT_TRUE(refuses([&] { audit_files({scratch.put("m.bin", "PK\3\4 and so on")}, f16); }, {"torch.save"}));
  EXPECT_TRUE(refuses([&] { audit_files({scratch.put("m.onnx", "")}, f16); }, {"Python"}));
}

TEST_F(Narrowing, ReadsNpyFilesOfAnyTypeAndOrder) {
  // The bf16 columns (1, 2) and (0, 2^-30).
  const std::string data("\x80\x3f\x00\x40\x00\x00\x80\x30", 8);
  const std::string path = scratch.put("x.npy", npy_bytes(npy_header("<V2", "(2, 2)", "True"), data));
  EXPECT_TRUE(refuses([&] { audit_files({path}, f16); }, {"x.npy:bf16"}));
  const TensorAudit audit = audit_files({path + ":bf16"}, f16).tensors().at(0);
  EXPECT_EQ(std::tuple(audit.name, audit.zero, audit.underflow, audit.largest), std::tuple("x", 1, 1, 2.0));
  convert_file(path + ":bf16", f16, scratch.path("out"));
  EXPECT_EQ(elements_of(SafetensorsFile(scratch.path("out")).tensor("x")), (std::vector<Bits>{0x3c00, 0, 0x4000, 0}));
}

TEST_F(Narrowing, KeepsWhatItsScalesWouldMakeLarger) {
  write_safetensors(scratch.path("in"), std::vector<NamedTensor>{{"conv", floats({2, 2, 1, 1}, {1, 2, 3, 4})},
                                                                 {"dense", floats({2, 2}, {1, 2, 3, 4})}});
  const Conversion conversion = convert_file(scratch.path("in"), e4m3, scratch.path("out"), {.scaling = "token"});
  EXPECT_EQ(conversion.narrowed, 1);
  EXPECT_TRUE(has(conversion.kept.at("conv"), "more room"));
}

TEST_F(Narrowing, KeepsTheScalesOfANarrowTensor) {
  write_safetensors(scratch.path("in"), std::vector<NamedTensor>{{"fc.weight", floats({1, 4}, {1e-6, 2e-6, 0, 4e-6})},
                                                                 {"norm.scale", floats({2}, {1, 2})}});
  convert_file(scratch.path("in"), e4m3, scratch.path("once"), {.scaling = "tensor"});
  const Conversion conversion = convert_file(scratch.path("once"), e5m2, scratch.path("twice"));
  EXPECT_EQ(conversion.narrowed, 1);
  EXPECT_EQ(elements_of(SafetensorsFile(scratch.path("twice")).tensor("fc.weight_scale")),
            std::vector<Bits>{encode_float(f32, 4e-6F / 448)});
}

TEST_F(Narrowing, AFailedConversionChangesNothing) {
  write_npy(scratch.path("x.npy"), floats({1, 2}, {1, NAN}));
  const std::string in = scratch.path("x.npy"), out = scratch.put("out", "earlier");
  EXPECT_TRUE(refuses([&] { convert_file(in, e4m3, out, {.scaling = "token"}); }, {"'x' holds NaN"}));
  EXPECT_TRUE(refuses([&] { convert_file(in, e4m3, out, {.scaling = "nvfp4"}); }, {"of e2m1"}));
  EXPECT_TRUE(refuses([&] { convert_file(in, e4m3, out, {.keep = {"y*"}}); }, {"matches 'y*'"}));
  EXPECT_TRUE(refuses([&] { convert_file(in, i8, out); }, {"cannot narrow to i8"}));
  const Progress stop = [](double) { throw Error(Error::Kind::input, "stop"); };
  EXPECT_TRUE(refuses([&] { convert_file(in, f16, out, {.progress = stop}); }, {"stop"}));
  EXPECT_EQ(scratch.get("out"), "earlier");
  EXPECT_EQ(scratch.file_count(), 2);
}

TEST_F(Narrowing, ReportsTheWorstFirstAndNamesAsText) {
  write_safetensors(scratch.path("m"),
                    std::vector<NamedTensor>{{"fine", floats({1}, {1})},
                                             {"<script>\x1b", floats({8, 8}, std::vector(64, 0x1p-30F))}});
  const cli::Outcome table = frit({"audit", "m", "--to", "f16", "--html", "page.html"});
  EXPECT_EQ(table.status, 0);
  EXPECT_TRUE(has(table.out, "largest\n<script>\\x1b  fixed by x 2^44"));
  EXPECT_TRUE(has(scratch.get("page.html"), "<td>&#60;script&#62;"));
  EXPECT_FALSE(has(scratch.get("page.html"), "<script"));

  const cli::Outcome gate = frit({"audit", "m", "--to", "f16", "--json", "--max-error", "0.5"});
  EXPECT_EQ(gate.status, 1);
  EXPECT_EQ(cli::at(cli::at<Json::Array>(gate.json(), {"tensors"}).at(0), {"underflow"}), 64);
  EXPECT_EQ(frit({"audit", "m", "--to", "bf16", "--max-error", "0"}).status, 0);
  EXPECT_EQ(frit({"audit", "m", "--to", "f16", "--max-error", "much"}).status, 2);
  EXPECT_TRUE(has(frit({"audit", "m", "--to", "f16", "--max-error", ""}).err, "--max-error: its value is empty"));
  EXPECT_TRUE(has(frit({"audit", "m", "--to", "f16", "--html", "./m"}).err, "is an input"));

  const TensorAudit accented{.name = "caf\xc3\xa9"};
  EXPECT_TRUE(has(Audit(f16, {accented}).table(), "\ncaf\xc3\xa9    harmless"));
}

}  // namespace
}  // namespace frit::testing
