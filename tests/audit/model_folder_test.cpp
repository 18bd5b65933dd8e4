#include <unistd.h>

#include <cmath>

#include "checkpoint/io/folder.h"
#include "frit/audit.h"
#include "support/error.h"
#include "tests/audit/tensors.h"
#include "tests/cli/fixture.h"

// tests/models has the loaders themselves read these folders.
namespace frit::testing {
namespace {

using cli::has;
using Names = std::set<std::string>;

class ModelFolders : public cli::CommandLine {
 protected:
  ModelFolders() {
    llvm::sys::fs::create_directories(scratch.path("in/onnx"));
    scratch.put("in/config.json", R"({"model_type": "toy", "dropout": 0.0, "limit": [0.0, Infinity], "a\"}": ","})");
  }

  void put_model(const Tensors& tensors) const { write_safetensors(scratch.path("in/model.safetensors"), tensors); }

  Conversion convert(DType to, const ConvertOptions& options, const std::string& from = "in",
                     const std::string& output = "out/") const {
    return convert_file(scratch.path(from), to, scratch.path(output), options);
  }

  std::string contents(const std::string& folder = "out") const {
    return contents_of(scratch.path(folder + "/model.safetensors"));
  }
};

TEST_F(ModelFolders, HaveTheLoadersNamesAndShapes) {
  put_model({{"h.0.fc.weight", tensor_of(bf16, {128, 256}, std::vector<Bits>(128 * 256, 0x3f80))}});
  const std::tuple<DType, const char*, const char*, const char*> cases[] = {
      {e4m3, "tensor", "@ e4m3[128,256]; @_scale bf16[1]", R"("strategy": "tensor")"},
      {e4m3, "token", "@ e4m3[128,256]; @_scale bf16[128,1]", R"("strategy": "channel")"},
      {e4m3, "group", "@ e4m3[128,256]; @_scale bf16[128,2]", R"("group_size": 128)"},
      {e4m3, "tile", "@ e4m3[128,256]; @_scale_inv f32[1,2]", R"("quant_method": "fp8")"},
      {e4m3, "mx", "@ e4m3[128,256]; @_scale u8[128,8]", "mxfp8-quantized"},
      {e2m1, "mx", "@_packed u8[128,128]; @_scale u8[128,8]", "mxfp4-pack-quantized"},
      {e2m1, "nvfp4", "@_global_scale f32[1]; @_packed u8[128,128]; @_scale e4m3[128,16]", "nvfp4-pack-quantized"}};
  for (const auto& [to, scaling, tensors, setting] : cases) {
    const std::string name = fmt::format("{}-{}", dtype_name(to), scaling);
    convert(to, {.scaling = scaling}, "in", name + "/");
    const auto named = [](char c) { return c == '@' ? "h.0.fc.weight" : std::string(1, c); };
    EXPECT_EQ(contents(name), join(std::string_view(tensors), "", named));
    EXPECT_TRUE(has(scratch.get(name + "/config.json"), setting));

    EXPECT_EQ(convert(bf16, {}, name, name + "-wide/").widened, 1);
    EXPECT_FALSE(has(scratch.get(name + "-wide/config.json"), "quant"));
    // A bf16 scale is rounded up, by one step at most.
    const SafetensorsFile wide(scratch.path(name + "-wide/model.safetensors"));
    for (const Bits bits : elements_of(wide.tensor("h.0.fc.weight")))
      ASSERT_TRUE(bits == 0x3f80 || bits == 0x3f81) << name;
  }
}

TEST_F(ModelFolders, PadTilesThatAreCutShort) {
  constexpr int kRows = 1100, kColumns = 300;  // more than one piece
  std::vector<float> values, scales(9 * 3);
  for (int i = 0; i < 9 * 3; ++i) scales[i] = static_cast<float>(i + 1);
  for (int i = 0; i < kRows * kColumns; ++i)
    values.push_back(448 * scales[i / kColumns / 128 * 3 + i % kColumns / 128]);
  put_model({{"h.0.fc.weight", floats({kRows, kColumns}, values)}});
  convert(e4m3, {.scaling = "tile"});
  const SafetensorsFile file(scratch.path("out/model.safetensors"));
  EXPECT_EQ(elements_of(file.tensor("h.0.fc.weight_scale")), elements_of(floats({9, 3}, scales)));
  EXPECT_TRUE(file.tensor("h.0.fc.weight").bytes.view == std::string(values.size(), '\x7e'));
  EXPECT_TRUE(has(scratch.get("out/config.json"), R"("strategy": "block")"));
}

TEST_F(ModelFolders, ScaleOnlyTheLinearLayersOfBlocks) {
  Tensors tensors = {{"h.0.conv.weight", filled({8, 8, 3}, 1)}};
  for (const char* layer :
       {"words", "out", "heads.0", "h.0.rel_emb", "h.0.moe.pick", "h.0.moe.experts.0.up", "h.0.up", "h.1.up"}) {
    tensors.push_back({layer + std::string(".weight"), filled({8, 8}, 1)});
  }
  put_model(tensors);
  const Conversion conversion = convert(e4m3, {.scaling = "token", .keep = {"h.1.*"}});
  EXPECT_EQ(conversion.narrowed, 2);
  EXPECT_FALSE(conversion.kept.contains("h.0.up.weight") || conversion.kept.contains("h.0.moe.experts.0.up.weight"));
  for (const char* ignored : {R"("lm_head")", R"("h.1.up")", R"("re:(.*\\.)?1\\.up$")", R"("re:(.*\\.)?pick$")"}) {
    EXPECT_TRUE(has(scratch.get("out/config.json"), ignored));
  }
}

TEST_F(ModelFolders, GiveLayersThatEnginesFuseOneGlobalScale) {
  put_model({{"h.0.attn.q.weight", filled({2, 16}, 1)}, {"h.0.attn.k.weight", filled({2, 16}, 2688)}});
  convert(e2m1, {.scaling = "nvfp4"});
  EXPECT_EQ(
      elements_of(SafetensorsFile(scratch.path("out/model.safetensors")).tensor("h.0.attn.q.weight_global_scale")),
      elements_of(filled({1}, 1)));
}

TEST_F(ModelFolders, HoldTheShardsAndAllButOtherWeights) {
  write_safetensors(scratch.path("in/a.safetensors"), Tensors{{"h.0.fc.weight", filled({2, 8}, 1)}});
  write_safetensors(scratch.path("blob"), Tensors{{"norm", filled({8}, 1)}});
  ASSERT_EQ(symlink("../blob", scratch.path("in/b.safetensors").c_str()), 0);
  ASSERT_EQ(symlink(scratch.put("words", "{}").c_str(), scratch.path("in/tokenizer.json").c_str()), 0);
  scratch.put("in/model.safetensors.index.json",
              R"({"weight_map":{"h.0.fc.weight":"a.safetensors","norm":"b.safetensors"}})");
  scratch.put("in/pytorch_model.bin", "");
  llvm::sys::fs::create_directory(scratch.path("out"));
  EXPECT_EQ(frit({"convert", "in", "--to", "e4m3", "--scaling", "token", "-o", "out"}).status, 0);

  EXPECT_EQ(list_folder(scratch.path("out")),
            (Names{"a.safetensors", "b.safetensors", "config.json", "model.safetensors.index.json", "tokenizer.json"}));
  EXPECT_FALSE(llvm::sys::fs::is_symlink_file(scratch.path("out/tokenizer.json")));
  EXPECT_EQ(to_string(parse_json(scratch.get("out/model.safetensors.index.json"), "index")),
            R"({"metadata":{"total_size":56},"weight_map":{"h.0.fc.weight":"a.safetensors",)"
            R"("h.0.fc.weight_scale":"a.safetensors","norm":"b.safetensors"}})");
  EXPECT_TRUE(has(scratch.get("out/config.json"), "0.0,\n  \"limit\": [0.0, Infinity],\n  \"a\\\"}\": \",\",\n"));
}

TEST_F(ModelFolders, AppearWholeOrNotAtAll) {
  put_model({{"h.0.fc.weight", filled({8, 8}, 1)}, {"h.1.fc.weight", filled({8, 8}, NAN)}});
  EXPECT_TRUE(refuses([&] { convert(e4m3, {.scaling = "token"}); }, {"holds NaN"}));
  EXPECT_TRUE(refuses([&] { convert(e4m3, {}); }, {"no loader reads e4m3 with the scaling 'none'"}));
  EXPECT_TRUE(refuses([&] { convert(e5m2, {.scaling = "token"}); }, {"no loader reads e5m2"}));
  EXPECT_TRUE(refuses([&] { convert(e4m3, {.scaling = "group"}); }, {"would be narrowed", "blocks of 1 x 128"}));
  EXPECT_TRUE(refuses([&] { convert(f16, {}, "in", "in/"); }, {"already holds files"}));
  EXPECT_TRUE(refuses([&] { convert(f16, {}, "in", "in/config.json/"); }, {"a file of that name"}));
  put_model({{"h.0.fc.weight", filled({8, 24}, 1)}, {"h.0.fc.bias", filled({24}, 1)}});
  EXPECT_TRUE(refuses([&] { convert(e4m3, {.scaling = "token"}); }, {"[in, out]"}));
  scratch.put("in/config.json", R"({"model_type": "toy")");
  EXPECT_TRUE(refuses([&] { convert(f16, {}); }, {"not a JSON object"}));
  llvm::sys::fs::remove(scratch.path("in/config.json"));
  EXPECT_TRUE(refuses([&] { convert(f16, {}); }, {"config.json beside"}));
  EXPECT_EQ(scratch.file_count(), 1);
}

TEST_F(ModelFolders, AreNotQuantizedTwiceOrWidenedInPart) {
  put_model({{"h.0.fc.weight", filled({8, 8}, 1)}, {"h.1.fc.weight", filled({8, 8}, 1)}});
  convert(e4m3, {.scaling = "token"});
  EXPECT_TRUE(refuses([&] { convert(e4m3, {.scaling = "tensor"}, "out", "x/"); }, {"to bf16 first"}));
  EXPECT_TRUE(refuses([&] { convert(bf16, {.keep = {"h.1.*"}}, "out", "x/"); }, {"would stay quantized"}));
  EXPECT_TRUE(has(frit({"convert", "in", "--to", "e4m3", "--scaling", "token", "-o", "file"}).out, "will not apply"));
}

}  // namespace
}  // namespace frit::testing
