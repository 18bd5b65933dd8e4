#include "checkpoint/io/safetensors.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "support/error.h"
#include "support/json.h"
#include "support/rounding.h"
#include "support/text.h"

namespace frit {
namespace {

constexpr std::size_t kLengthBytes = 8;
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit
constexpr std::string_view kMetadata = "__metadata__";

// In the order of DType.
constexpr std::array<std::string_view, kAllTypes.size()> kTypeNames = {
    "F64",  "F32", "F16", "BF16", "F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ", "F4", "F8_E8M0",
    "BOOL", "I8",  "I16", "I32",  "I64",     "U8",      "U16",         "U32",         "U64"};

std::optional<DType> type_named(std::string_view name) {
  const auto found = std::find(kTypeNames.begin(), kTypeNames.end(), name);
  if (found == kTypeNames.end()) return std::nullopt;
  return kAllTypes[found - kTypeNames.begin()];
}

std::optional<std::vector<std::int64_t>> natural_numbers(const Json::Array* array) {
  if (!array) return std::nullopt;
  std::vector<std::int64_t> numbers;
  for (const Json& item : *array) {
    const auto* number = item.as<std::int64_t>();
    if (!number || *number < 0) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

std::string_view what_it_is(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs")) return "it is a Git LFS pointer to one";
  if (bytes.starts_with("PK\3\4")) return "it is a zip archive, such as torch.save and numpy.savez write";
  if (bytes.starts_with("GGUF")) return "it is a GGUF file";
  return "its header does not start with '{'";
}

void check_writable(const std::string& path, const NamedTensor& named) {
  const auto& [name, tensor] = named;
  if (name == kMetadata) fail("{}: the format cannot hold the name '{}'", path, name);
  if (tensor.type == e2m1 && element_count(tensor.shape).value() % 2 != 0) {
    fail("{}: '{}' is {}, but the format holds only an even number of 4-bit elements", path, name,
         describe(tensor.type, tensor.shape));
  }
}

// With the widest types first, behind a padded header, every tensor is aligned.
std::vector<std::size_t> file_order(std::span<const NamedTensor> tensors) {
  std::vector<std::size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
    return dtype_bits(tensors[a].tensor.type) > dtype_bits(tensors[b].tensor.type);
  });
  return order;
}

}  // namespace

SafetensorsFile::SafetensorsFile(std::string path) : path_(std::move(path)) {
  const SharedBytes file = read_file(path_);
  const std::string_view bytes = file.view;
  if (bytes.size() <= kLengthBytes) fail("{} is truncated: {} bytes cannot hold a header", path_, bytes.size());
  if (bytes[kLengthBytes] != '{') fail("{} is not a safetensors file: {}", path_, what_it_is(bytes));
  const std::uint64_t length = read_element(bytes.data(), u64, 0);
  if (length > kMaxHeaderBytes) {
    fail("{}: a header of {} bytes is over the format's limit of {}", path_, length, kMaxHeaderBytes);
  }
  if (length > bytes.size() - kLengthBytes) {
    fail("{} is truncated: its header needs {} bytes, and {} are there", path_, length, bytes.size() - kLengthBytes);
  }
  data_ = file.slice(kLengthBytes + length);
  read_header(bytes.substr(kLengthBytes, length));

  for (const auto& [name, entry] : entries_) {
    check_size(name, entry);
    names_.push_back(name);
  }
  std::stable_sort(names_.begin(), names_.end(), [&](const std::string& a, const std::string& b) {
    const Entry &first = entries_.at(a), &second = entries_.at(b);
    return std::tie(first.begin, first.end) < std::tie(second.begin, second.end);
  });
  check_coverage();
}

void SafetensorsFile::read_header(std::string_view header) {
  const Json root = parse_json(header, path_ + ": its header");
  if (const auto* metadata = root.get<Json::Object>(kMetadata)) {
    for (const auto& [key, value] : *metadata) {
      metadata_.emplace(key, value.as<std::string>() ? *value.as<std::string>() : to_string(value));
    }
  }
  for (const auto& [name, fields] : *root.as<Json::Object>()) {  // it starts with '{'
    if (name == kMetadata) continue;
    const auto* type = fields.get<std::string>("dtype");
    const auto shape = natural_numbers(fields.get<Json::Array>("shape"));
    const auto offsets = natural_numbers(fields.get<Json::Array>("data_offsets"));
    if (!type) fail("{}: '{}' has no dtype", path_, name);
    if (!shape) fail("{}: the shape of '{}' is not a list of non-negative integers", path_, name);
    if (!offsets || offsets->size() != 2 || offsets->front() > offsets->back()) {
      fail("{}: the data_offsets of '{}' are not two ascending, non-negative integers", path_, name);
    }
    entries_[name] = {*type, *shape, offsets->front(), offsets->back()};
  }
}

void SafetensorsFile::check_size(const std::string& name, const Entry& entry) const {
  const std::optional<DType> type = type_named(entry.type);
  if (!type) return;
  const std::string what = describe(*type, entry.shape);
  const std::optional<std::int64_t> count = element_count(entry.shape);
  if (!count) fail("{}: '{}' is {}, which is too large", path_, name, what);
  if (type == e2m1 && *count % 2 != 0) fail("{}: '{}' is {}, which does not fill whole bytes", path_, name, what);
  if (byte_count(*type, *count) != entry.end - entry.begin) {
    fail("{}: '{}' is {}, which takes {} bytes, but its data_offsets span {}", path_, name, what,
         byte_count(*type, *count), entry.end - entry.begin);
  }
}

void SafetensorsFile::check_coverage() const {
  const std::int64_t size = std::ssize(data_.view);
  std::int64_t covered = 0;
  for (const std::string& name : names_) {
    const Entry& entry = entries_.at(name);
    if (entry.end > size) {
      fail("{} is truncated: '{}' ends at byte {} of the data, and there are {}", path_, name, entry.end, size);
    }
    if (entry.begin < covered) fail("{}: the data of '{}' overlaps that of another tensor", path_, name);
    if (entry.begin > covered) fail("{}: there is a gap of {} bytes before '{}'", path_, entry.begin - covered, name);
    covered = entry.end;
  }
  if (covered != size) fail("{}: the last {} bytes belong to no tensor", path_, size - covered);
}

HostTensor SafetensorsFile::tensor(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    if (names_.empty()) fail("{} has no tensor '{}', nor any other", path_, name);
    // A checkpoint has hundreds of names, so list only the nearest.
    constexpr std::size_t kListed = 5;
    std::vector<std::pair<unsigned, std::string_view>> nearest;
    nearest.reserve(names_.size());
    for (const std::string& other : names_) nearest.emplace_back(llvm::StringRef(name).edit_distance(other), other);
    std::sort(nearest.begin(), nearest.end());
    nearest.resize(std::min(nearest.size(), kListed));
    fail("{} has no tensor '{}'; it has {}{}", path_, name,
         join(nearest, ", ", [](const auto& other) { return fmt::format("'{}'", other.second); }),
         names_.size() > kListed ? fmt::format(" and {} more", names_.size() - kListed) : "");
  }
  const Entry& entry = found->second;
  const std::optional<DType> type = type_named(entry.type);
  if (!type) fail("{}: '{}' has the type {}, which frit does not support", path_, name, entry.type);
  return {*type, entry.shape, data_.slice(entry.begin, entry.end - entry.begin)};
}

SafetensorsLayout lay_out_safetensors(const std::string& path, std::span<const NamedTensor> tensors,
                                      const Metadata& metadata) {
  std::set<std::string_view> seen;
  for (const NamedTensor& named : tensors) {
    check_writable(path, named);
    if (!seen.insert(named.name).second) fail("{}: two tensors are named '{}'", path, named.name);
  }
  Json::Object entries;
  if (!metadata.empty()) entries.emplace_back(kMetadata, Json::Object(metadata.begin(), metadata.end()));
  std::vector<std::int64_t> offsets(tensors.size());
  std::int64_t end = 0;
  for (const std::size_t t : file_order(tensors)) {
    const auto& [name, tensor] = tensors[t];
    offsets[t] = end;
    end += byte_count(tensor.type, element_count(tensor.shape).value());
    entries.emplace_back(name, Json::Object{{"dtype", kTypeNames[static_cast<int>(tensor.type)]},
                                            {"shape", Json::Array(tensor.shape.begin(), tensor.shape.end())},
                                            {"data_offsets", Json::Array{offsets[t], end}}});
  }
  std::string header = std::string(kLengthBytes, '\0') + to_string(Json(std::move(entries)));
  header.resize((header.size() + 7) / 8 * 8, ' ');
  write_element(header.data(), u64, 0, header.size() - kLengthBytes);
  for (std::int64_t& offset : offsets) offset += std::ssize(header);
  return {std::move(header), std::move(offsets)};
}

void write_safetensors(const std::string& path, std::span<const NamedTensor> tensors) {
  const std::string header = lay_out_safetensors(path, tensors).header;
  std::vector<std::string_view> pieces = {header};
  for (const std::size_t t : file_order(tensors)) pieces.push_back(tensors[t].tensor.bytes.view);
  write_file(path, pieces);
}

}  // namespace frit
