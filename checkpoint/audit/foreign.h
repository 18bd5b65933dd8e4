#pragma once

#include <string>

// Errors for models in formats that are not read here. Each gives the next step.
namespace frit::audit {

// An input Error if the file is a pickle, GGUF or ONNX.
void refuse_foreign_file(const std::string& path);

// For a folder with no safetensors in it.
[[noreturn]] void refuse_folder(const std::string& folder);

}  // namespace frit::audit
