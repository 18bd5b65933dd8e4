#include "checkpoint/audit/foreign.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>
#include <unistd.h>

#include "checkpoint/audit/advice.h"
#include "checkpoint/audit/shell.h"
#include "checkpoint/io/folder.h"
#include "support/error.h"
#include "support/text.h"

namespace frit::audit {
namespace {

namespace fs = llvm::sys::fs;

// Programs for `python3 -c`. Paths go in as arguments, so that no name is ever read as code.
constexpr const char* kSaveFile =
    R"(import sys, torch, safetensors.torch as st; w = torch.load(sys.argv[1], "cpu", weights_only=True); )"
    R"(w = next((w[k] for k in ("state_dict", "model") if isinstance(w.get(k), dict)), w); )"
    R"(st.save_file({k: v.contiguous().clone() for k, v in w.items() if torch.is_tensor(v)}, sys.argv[2], )"
    R"({"format": "pt"}))";
constexpr const char* kSaveShards =
    R"(import sys, transformers as t; c = t.AutoConfig.from_pretrained(sys.argv[1]); )"
    R"(getattr(t, c.architectures[0]).from_pretrained(sys.argv[1], dtype="auto").save_pretrained(sys.argv[1]))";
constexpr const char* kSaveGguf =
    R"(import os, sys, transformers as t; folder, name = os.path.split(os.path.abspath(sys.argv[1])); )"
    R"(t.AutoModelForCausalLM.from_pretrained(folder, gguf_file=name, )"
    R"(quantization_config=t.GgufConfig(dequantize=True)).save_pretrained(sys.argv[2]))";

bool has_pickle_name(const std::string& path) {
  return has_extension(path, ".bin") || has_extension(path, ".pt") || has_extension(path, ".pth") ||
         has_extension(path, ".ckpt");
}

[[noreturn]] void refuse_pickle(const std::string& path) {
  const std::string folder = path.substr(0, path.rfind('/') + 1), stem = llvm::sys::path::stem(path).str();
  const std::string step =
      stem.find("-of-") != std::string::npos || has_extension(path, ".json")
          ? fmt::format("'{}' {}", kSaveShards, shell_path(folder.empty() ? "." : folder))
          : fmt::format("'{}' {} {}", kSaveFile, shell_path(path),
                        shell_path(free_name(folder + (stem == "pytorch_model" ? "model" : stem), ".safetensors")));
  fail(
      "{} is from torch.save, by its name or its first bytes. That is a pickle, which can run code, so frit never "
      "opens one. Look for a .safetensors file where it came from, or have PyTorch write one:\n  python3 -c {}",
      path, step);
}

[[noreturn]] void refuse_gguf(const std::string& path) {
  fail(
      "{} is a GGUF file, which frit does not read. For another GGUF type, use llama.cpp's llama-quantize. Otherwise "
      "take the safetensors model that it was made from, or have a recent transformers write one:\n"
      "  python3 -c '{}' {} {}",
      path, kSaveGguf, shell_path(path), shell_path(free_name(llvm::sys::path::stem(path).str(), "")));
}

}  // namespace

void refuse_foreign_file(const std::string& path) {
  if (has_extension(path, ".onnx")) {
    fail(
        "{} is an ONNX model, which takes the frit command of the Python package. Install that, with "
        "pip install '.[onnx]' in frit's source folder",
        path);
  }
  if (!fs::is_regular_file(path)) return;  // a pipe can be read only once
  if (has_extension(path, ".bin.index.json")) refuse_pickle(path);
  const SharedBytes file = read_file(path);
  const bool is_safetensors = file.view.size() > 8 && file.view[8] == '{' && !file.view.starts_with("GGUF");
  if (is_safetensors || file.view.starts_with("version https://git-lfs")) return;
  if (file.view.starts_with("GGUF") || has_extension(path, ".gguf")) refuse_gguf(path);
  if (has_pickle_name(path) || (file.view.starts_with("PK\3\4") && !has_extension(path, ".npz"))) refuse_pickle(path);
}

void refuse_folder(const std::string& folder) {
  std::vector<std::string> models;
  const auto is_model = [](const std::string& name) {
    return has_extension(name, ".onnx") || has_extension(name, ".safetensors");
  };
  const std::string prefix = folder.ends_with('/') ? folder : folder + "/";
  for (const std::string& name : list_folder(folder)) {
    const std::string path = prefix + name;
    if ((has_pickle_name(name) && name != "training_args.bin") || has_extension(name, ".gguf")) {
      refuse_foreign_file(path);
    }
    if (is_model(name)) models.push_back(path);
    if (!fs::is_directory(path) || access(path.c_str(), R_OK) != 0) continue;
    for (const std::string& inner : list_folder(path)) {
      if (is_model(inner)) models.push_back(fmt::format("{}/{}", path, inner));
    }
  }
  fail("{} holds no .safetensors file{}{}", folder, models.empty() ? "" : " of its own; name one of ", join(models));
}

}  // namespace frit::audit
