#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/io/tensor.h"

namespace frit {

using Metadata = std::map<std::string, std::string>;

// An open .safetensors file. Opening checks the whole header and reads no data. Every fault is an input Error that
// names the file and the cause.
class SafetensorsFile {
 public:
  explicit SafetensorsFile(std::string path);

  // In the order of their data.
  const std::vector<std::string>& names() const { return names_; }
  bool contains(const std::string& name) const { return entries_.contains(name); }
  const Metadata& metadata() const { return metadata_; }

  // It shares the file's mapping, and may outlive this object. A type that frit lacks is an error only here.
  HostTensor tensor(const std::string& name) const;

 private:
  struct Entry {
    std::string type;  // as the file spells it
    std::vector<std::int64_t> shape;
    std::int64_t begin = 0;
    std::int64_t end = 0;
  };

  void read_header(std::string_view header);
  void check_size(const std::string& name, const Entry& entry) const;
  void check_coverage() const;

  std::string path_;
  SharedBytes data_;
  std::map<std::string, Entry> entries_;
  std::vector<std::string> names_;
  Metadata metadata_;
};

struct SafetensorsLayout {
  std::string header;
  std::vector<std::int64_t> offsets;  // of each tensor's data in the file
};

// It uses only the tensors' names, types and shapes. `path` is for errors.
SafetensorsLayout lay_out_safetensors(const std::string& path, std::span<const NamedTensor> tensors,
                                      const Metadata& metadata = {});

void write_safetensors(const std::string& path, std::span<const NamedTensor> tensors);

}  // namespace frit
