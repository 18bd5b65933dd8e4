#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "io/tensor.h"

namespace frit::audit {

// A .safetensors file that many threads fill, in any order. Nothing is at its path until it is committed.
class OutputFile {
 public:
  // Only the tensors' names, types and shapes are used.
  OutputFile(std::string path, std::span<const NamedTensor> tensors,
             const std::map<std::string, std::string>& metadata);
  OutputFile(const OutputFile&) = delete;
  ~OutputFile();

  // `offset` counts bytes from the start of that tensor.
  void write(std::size_t tensor, std::int64_t offset, std::string_view bytes) const;
  void commit();

 private:
  void lay_out(std::span<const NamedTensor> tensors, const std::map<std::string, std::string>& metadata);
  void write_at(std::int64_t offset, std::string_view bytes) const;
  [[noreturn]] void fail_to_write() const;

  std::string path_;
  std::string draft_;
  std::string header_;
  std::vector<std::int64_t> offsets_;  // from the header's end
  int file_ = -1;
  bool has_name_ = false;
};

}  // namespace frit::audit
