#include "api/manifest.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ConvertUTF.h>

#include <algorithm>

#include "api/signature.h"
#include "io/file.h"
#include "support/error.h"
#include "support/text.h"

// toml++ asserts, or with NDEBUG assumes, things that bad input makes false, and then goes on to report that input.
#undef NDEBUG
#define TOML_ASSERT(condition) static_cast<void>(0)
#define TOML_ENABLE_FORMATTERS 0
#define TOML_MAX_NESTED_VALUES 8
#include <toml++/toml.h>

namespace frit {
namespace {

constexpr std::size_t kMaxKernels = 100000;

// toml++ recurses once for each part of a dotted key, with no limit of its own.
void check_dots(std::string_view text, const std::string& path) {
  constexpr int kMaxDots = 1000;
  int line = 1;
  int dots = 0;
  for (const char c : text) {
    line += c == '\n' ? 1 : 0;
    dots = c == '\n' ? 0 : dots + (c == '.' ? 1 : 0);
    if (dots > kMaxDots)
      fail("{}:{}: the line has over {} dots; put so long a program in a file", path, line, kMaxDots);
  }
}

bool is_word_character(char c) { return llvm::isAlnum(c) || c == '_'; }

// "x=T[?,H]" with the value in place of the word, right of the equals sign.
std::string substituted(const std::string& entry, std::string_view word, const std::string& value) {
  const auto [name, type] = split_named_type(entry);
  std::string result = name + "=";
  for (auto start = type.begin(); start != type.end();) {
    const auto end = is_word_character(*start) ? std::find_if_not(start, type.end(), is_word_character) : start + 1;
    result += std::equal(start, end, word.begin(), word.end()) ? value : std::string(start, end);
    start = end;
  }
  return result;
}

class ManifestReader {
 public:
  ManifestReader(const std::string& path, std::span<const std::string> architectures, const TextReader& read_text)
      : path_(path), read_text_(read_text), chosen_architectures_(architectures.begin(), architectures.end()) {}

  Manifest read(const toml::table& root) {
    allow_only(root, {"architectures", "kernel"});
    const toml::array* tables = root["kernel"].as_array();
    if (tables == nullptr || !tables->is_array_of_tables()) fail("{}: the manifest has no [[kernel]] table", path_);
    const std::vector<std::string> architectures = words(root.get("architectures"));
    for (const toml::node& table : *tables) read_kernel(*table.as_table(), architectures);
    return std::move(manifest_);
  }

 private:
  std::string place(const toml::node& node) const { return fmt::format("{}:{}", path_, node.source().begin.line); }

  void allow_only(const toml::table& table, std::initializer_list<std::string_view> keys) const {
    for (const auto& [key, value] : table) {
      if (std::find(keys.begin(), keys.end(), key.str()) != keys.end()) continue;
      fail("{}: '{}' is not a key here; the keys are {}", place(value), key.str(), join(keys));
    }
  }

  template <class T>
  T get(const toml::table& table, std::string_view key, std::string_view kind) const {
    const toml::node* node = table.get(key);
    if (node != nullptr && !node->is<T>()) fail("{}: '{}' must be {}", place(*node), key, kind);
    return node == nullptr ? T() : node->as<T>()->get();
  }

  // The items of a list, as text.
  std::vector<std::string> words(const toml::node* node) const {
    if (node == nullptr) return {};
    if (!node->is_array()) fail("{}: a list is needed here, such as [\"a\", \"b\"]", place(*node));
    std::vector<std::string> found;
    for (const toml::node& item : *node->as_array()) {
      if (const auto* text = item.as_string()) {
        found.push_back(llvm::StringRef(text->get()).trim().str());
      } else if (const auto* number = item.as_integer()) {
        found.push_back(std::to_string(number->get()));
      } else if (const auto* truth = item.as_boolean()) {
        found.emplace_back(truth->get() ? "true" : "false");
      } else {
        fail("{}: write this item as a string, in quotes", place(item));
      }
    }
    return found;
  }

  std::string program_of(const toml::table& table) {
    if (table.contains("program") == table.contains("file")) {
      fail("{}: a kernel needs either 'program' (its text) or 'file' (a path)", place(table));
    }
    if (table.contains("program")) return get<std::string>(table, "program", "a string");
    std::string file = get<std::string>(table, "file", "a string");
    if (!file.starts_with('/')) file.insert(0, path_.substr(0, path_.rfind('/') + 1));
    manifest_.files.push_back(file);
    return located(table, [&] { return read_text_(file); });
  }

  template <class Action>
  auto located(const toml::node& node, Action action) const -> decltype(action()) {
    try {
      return action();
    } catch (const Error& error) {
      fail("{}: {}", place(node), error.what());
    }
  }

  using Signatures = std::vector<std::vector<std::string>>;

  Signatures multiply(const Signatures& signatures, std::string_view word, const toml::node& list) const {
    const std::vector<std::string> values = words(&list);
    if (values.empty()) fail("{}: the list for '{}' is empty", place(list), word);
    if (manifest_.kernels.size() + signatures.size() * values.size() > kMaxKernels) {
      fail("{}: the manifest multiplies out to over {} signatures", place(list), kMaxKernels);
    }
    const auto with = [&](std::vector<std::string> signature, const std::string& value) {
      for (std::string& entry : signature) entry = located(list, [&] { return substituted(entry, word, value); });
      return signature;
    };
    if (with(signatures[0], "0") == with(signatures[0], "1")) fail("{}: the signature has no '{}'", place(list), word);
    Signatures product;
    for (const std::vector<std::string>& signature : signatures) {
      for (const std::string& value : values) product.push_back(with(signature, value));
    }
    return product;
  }

  void read_kernel(const toml::table& table, const std::vector<std::string>& default_architectures) {
    allow_only(table,
               {"program", "file", "signature", "each", "architectures", "fast", "batch_invariant", "dense_only"});
    ManifestKernel kernel{.program = program_of(table),
                          .architectures = words(table.get("architectures")),
                          .fast = get<bool>(table, "fast", "true or false"),
                          .batch_invariant = get<bool>(table, "batch_invariant", "true or false"),
                          .dense_only = get<bool>(table, "dense_only", "true or false"),
                          .origin = place(table)};
    if (kernel.architectures.empty()) kernel.architectures = default_architectures;
    if (!chosen_architectures_.empty()) kernel.architectures = chosen_architectures_;
    if (kernel.architectures.empty())
      fail("{}: no architecture is named; add architectures = [\"sm_90\"]", place(table));

    Signatures signatures = {words(table.get("signature"))};
    if (const toml::node* each = table.get("each")) {
      if (!each->is_table()) fail("{}: 'each' must be a table, such as {{ T = [\"f16\", \"bf16\"] }}", place(*each));
      for (const auto& [word, list] : *each->as_table()) signatures = multiply(signatures, word.str(), list);
    }
    for (std::vector<std::string>& signature : signatures) {
      kernel.signature = std::move(signature);
      manifest_.kernels.push_back(kernel);
    }
  }

  const std::string& path_;
  const TextReader& read_text_;
  std::vector<std::string> chosen_architectures_;
  Manifest manifest_;
};

// TOML holds only UTF-8. In a program that parses, any other byte is in a comment.
std::string toml_string(std::string_view text) {
  const auto* begin = reinterpret_cast<const llvm::UTF8*>(text.data());
  const bool is_utf8 = llvm::isLegalUTF8String(&begin, begin + text.size()) != 0;
  const std::string_view quotes = text.find('\n') == std::string_view::npos ? "\"" : "\"\"\"";
  std::string result(quotes.size() == 1 ? "\"" : "\"\"\"\n");
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\') result += '\\';
    if ((byte < ' ' && c != '\n') || byte == 0x7f) {
      result += fmt::format("\\u{:04x}", byte);
    } else {
      result += byte < 0x80 || is_utf8 ? c : '?';
    }
  }
  return result += quotes;
}

}  // namespace

Manifest parse_manifest(std::string_view text, const std::string& path, std::span<const std::string> architectures,
                        const TextReader& read_text) {
  check_dots(text, path);
  try {
    return ManifestReader(path, architectures, read_text).read(toml::parse(text));
  } catch (const toml::parse_error& error) {
    fail("{}:{}:{}: {}", path, error.source().begin.line, error.source().begin.column, error.description());
  }
}

Manifest read_manifest(const std::string& path, std::span<const std::string> architectures) {
  Manifest manifest = parse_manifest(read_text(path), path, architectures, read_text);
  manifest.files.insert(manifest.files.begin(), path);
  return manifest;
}

std::string to_toml(const ManifestKernel& kernel) {
  return fmt::format("[[kernel]]\nprogram = {}\nsignature = [{}]\narchitectures = [{}]\n{}{}{}",
                     toml_string(kernel.program), join(kernel.signature, ", ", toml_string),
                     join(kernel.architectures, ", ", toml_string), kernel.fast ? "fast = true\n" : "",
                     kernel.batch_invariant ? "batch_invariant = true\n" : "",
                     kernel.dense_only ? "dense_only = true\n" : "");
}

}  // namespace frit
