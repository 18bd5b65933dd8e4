#include "runtime/bundle_file.h"

#include <map>

#include "plan/serialise.h"
#include "support/error.h"

namespace frit {
namespace {

constexpr std::string_view kConstantInputs = "constant_inputs";

std::vector<TaggedField> fields_of(const BundleEntry& entry) {
  if (entry.constant_inputs.empty()) return {};
  ByteWriter names;
  names.texts(entry.constant_inputs);
  return {{kConstantInputs, /*is_essential=*/true, names.bytes()}};
}

}  // namespace

std::string encode_bundle(std::span<const BundleEntry> entries) {
  std::vector<const Code*> codes;
  std::map<std::string_view, int> places;
  for (const BundleEntry& entry : entries) {
    for (const auto& code : entry.code) {
      if (places.emplace(code->key, codes.size()).second) codes.push_back(code.get());
    }
  }
  ByteWriter writer;
  writer.list(codes, [&](const Code* code) {
    write_code(writer, *code);
    writer.fields();
  });
  writer.list(entries, [&](const BundleEntry& entry) {
    writer.text(entry.program);
    writer.texts(entry.signature);
    for (const bool flag : {entry.fast, entry.batch_invariant, entry.dense_only}) writer.integer(flag ? 1 : 0);
    write_plan(writer, entry.plan);
    writer.list(entry.code, [&](const auto& code) { writer.integer(places.at(code->key)); });
    writer.fields(fields_of(entry));
  });
  writer.fields();
  return seal(kBundleKind, writer.bytes());
}

std::vector<BundleEntry> decode_bundle(std::string_view bytes) {
  const std::string_view payload = unseal(kBundleKind, bytes);
  ByteReader reader(payload, /*has_fields=*/version_of(bytes) > 1);
  const auto codes = reader.list([&] {
    auto code = std::make_shared<const Code>(read_code(reader));
    reader.fields();
    return code;
  });
  std::vector<BundleEntry> entries = reader.list([&] {
    BundleEntry entry{.program = reader.text(),
                      .signature = reader.texts(),
                      .fast = reader.flag(),
                      .batch_invariant = reader.flag(),
                      .dense_only = reader.flag(),
                      .plan = read_plan(reader)};
    entry.code = reader.list([&] { return codes[reader.index(std::ssize(codes), "code")]; });
    if (entry.code.size() != entry.plan.variants.size()) fail("a variant has no code");
    reader.fields([&](std::string_view tag, ByteReader& value) {
      if (tag == kConstantInputs) entry.constant_inputs = value.texts();
      return tag == kConstantInputs;
    });
    return entry;
  });
  reader.fields();
  reader.expect_end();
  return entries;
}

}  // namespace frit
