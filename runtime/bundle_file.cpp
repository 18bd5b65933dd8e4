#include "runtime/bundle_file.h"

#include <map>

#include "plan/serialise.h"
#include "support/error.h"

namespace frit {

std::string encode_bundle(std::span<const BundleEntry> entries) {
  std::vector<const Code*> codes;
  std::map<std::string_view, int> places;
  for (const BundleEntry& entry : entries) {
    for (const auto& code : entry.code) {
      if (places.emplace(code->key, codes.size()).second) codes.push_back(code.get());
    }
  }
  ByteWriter writer;
  writer.list(codes, [&](const Code* code) { write_code(writer, *code); });
  writer.list(entries, [&](const BundleEntry& entry) {
    writer.text(entry.program);
    writer.texts(entry.signature);
    for (const bool flag : {entry.fast, entry.batch_invariant, entry.dense_only}) writer.integer(flag ? 1 : 0);
    write_plan(writer, entry.plan);
    writer.list(entry.code, [&](const auto& code) { writer.integer(places.at(code->key)); });
  });
  return seal(kBundleKind, writer.bytes());
}

std::vector<BundleEntry> decode_bundle(std::string_view bytes) {
  ByteReader reader(unseal(kBundleKind, bytes));
  const auto codes = reader.list([&] { return std::make_shared<const Code>(read_code(reader)); });
  std::vector<BundleEntry> entries = reader.list([&] {
    BundleEntry entry{.program = reader.text(),
                      .signature = reader.texts(),
                      .fast = reader.flag(),
                      .batch_invariant = reader.flag(),
                      .dense_only = reader.flag(),
                      .plan = read_plan(reader)};
    entry.code = reader.list([&] { return codes[reader.index(std::ssize(codes), "code")]; });
    if (entry.code.size() != entry.plan.variants.size()) fail("a variant has no code");
    return entry;
  });
  reader.expect_end();
  return entries;
}

}  // namespace frit
