// A device file is a list of paragraphs between blank lines. Each starts with a line such as `// @load16 store16` that
// gives the names it defines, and comes after those that it uses.

#include "codegen/cuda/device_library.h"

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>

#include <vector>

namespace frit {
namespace embedded {
std::string_view types();
std::string_view memory();
std::string_view arithmetic();
std::string_view conversions();
std::string_view collectives();
std::string_view running_sums();
std::string_view clusters();
std::string_view ordering();
std::string_view matrices();
std::string_view warpgroups();
std::string_view chains();
}  // namespace embedded

namespace {

struct Paragraph {
  llvm::SmallVector<llvm::StringRef, 2> names;
  llvm::StringRef text;
};

std::vector<Paragraph> read_paragraphs() {
  std::vector<Paragraph> paragraphs;
  for (std::string_view file :
       {embedded::types(), embedded::memory(), embedded::arithmetic(), embedded::conversions(), embedded::collectives(),
        embedded::running_sums(), embedded::clusters(), embedded::ordering(), embedded::matrices(),
        embedded::warpgroups(), embedded::chains()}) {
    llvm::SmallVector<llvm::StringRef> parts;
    llvm::StringRef(file.data(), file.size()).split(parts, "\n\n");
    for (llvm::StringRef part : parts) {
      if (!part.consume_front("// @")) continue;
      const auto [names, text] = part.split('\n');
      names.split(paragraphs.emplace_back(Paragraph{{}, text.rtrim()}).names, ' ');
    }
  }
  return paragraphs;
}

void add_identifiers(llvm::StringRef code, llvm::StringSet<>& identifiers) {
  const auto is_word = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  while (!(code = code.drop_until([&](char c) { return is_word(c) || c == '/'; })).empty()) {
    if (code.consume_front("//")) {
      code = code.split('\n').second;
    } else if (code.consume_front("/*")) {
      code = code.split("*/").second;
    } else if (!code.consume_front("/")) {
      const llvm::StringRef word = code.take_while(is_word);
      identifiers.insert(word);
      code = code.drop_front(word.size());
    }
  }
}

}  // namespace

std::string device_definitions(std::string_view code) {
  static const auto* const paragraphs = new std::vector<Paragraph>(read_paragraphs());
  llvm::StringSet<> used;
  add_identifiers({code.data(), code.size()}, used);
  std::string text;
  for (auto paragraph = paragraphs->rbegin(); paragraph != paragraphs->rend(); ++paragraph) {
    if (llvm::none_of(paragraph->names, [&](llvm::StringRef name) { return used.contains(name); })) continue;
    add_identifiers(paragraph->text, used);
    text.insert(0, paragraph->text.str() + (paragraph->text.contains('\n') ? "\n\n" : "\n"));
  }
  return text;
}

}  // namespace frit
