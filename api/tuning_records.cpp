#include "api/tuning_records.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SHA256.h>

#include <algorithm>

#include "api/signature.h"
#include "checkpoint/io/file.h"
#include "runtime/disk_cache.h"
#include "runtime/environment.h"
#include "support/error.h"
#include "support/text.h"

namespace frit {
namespace {

constexpr std::string_view kListKey = "frit_tuning_records";

template <class T>
const T& required(const Json& object, std::string_view key) {
  const T* value = object.get<T>(key);
  if (value == nullptr) fail("it has no valid '{}'", key);
  return *value;
}

Json::Array entries_of(std::string_view text, const std::string& path) {
  if (text.empty()) return {};
  const Json file = parse_json(text, path);
  if (file.get<Json::Array>(kListKey) == nullptr) fail("{} is not a file of tuning records", path);
  return *file.get<Json::Array>(kListKey);
}

TuningRecord record_of(const Json& entry) {
  TuningRecord record{required<std::string>(entry, "kernel"), required<std::string>(entry, "gpu"),
                      required<std::string>(entry, "arch"), Example(required<Json::Array>(entry, "arguments"))};
  for (const Json& group : required<Json::Array>(entry, "groups")) {
    record.groups.push_back({required<Json::Object>(group, "default"), required<Json::Object>(group, "changes")});
    with_changes(with_changes({}, record.groups.back().chosen), record.groups.back().changes);  // only to check them
  }
  return record;
}

Json entry_of(const TuningRecord& record) {
  Json::Array groups;
  for (const auto& [chosen, changes] : record.groups)
    groups.emplace_back(Json::Object{{"changes", changes}, {"default", chosen}});
  const Json entry = Json::Object{{"arch", record.arch},
                                  {"arguments", record.example.json()},
                                  {"gpu", record.gpu},
                                  {"groups", groups},
                                  {"kernel", record.kernel}};
  return parse_json(to_string(entry), "a record");  // which sorts the keys, as any later rewriting would
}

void log_warning(const std::string& warning) { log_line(warning); }

// It is read once, and like all process-wide state is never destroyed.
const std::vector<TuningRecord>& records_from_environment() {
  static const auto* const records = new std::vector<TuningRecord>([] {
    const std::string& path = environment().tuning;
    try {
      return parse_records(path.empty() ? "" : read_text(path), path, log_warning);
    } catch (const Error& error) {
      fail("FRIT_TUNING: {}", error.what());
    }
  }());
  return *records;
}

}  // namespace

std::string tuning_key(const ParsedProgram& program, std::span<const ArgumentSpec> signature,
                       const CompilerOptions& options) {
  ByteWriter writer;
  writer.texts({normalised_text(program), to_string(constants_of(signature))});
  for (const bool flag : {options.fast, options.batch_invariant}) writer.integer(flag ? 1 : 0);
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(writer.bytes())), /*LowerCase=*/true);
}

std::vector<TuningRecord> parse_records(std::string_view text, const std::string& path, const Warn& warn) {
  Json::Array entries;
  try {
    entries = entries_of(text, path);
  } catch (const Error& error) {
    warn(fmt::format("tuning records are ignored: {}", error.what()));
  }
  std::vector<TuningRecord> records;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    try {
      records.push_back(record_of(entries[i]));
    } catch (const Error& error) {
      warn(fmt::format("{}: record {} is ignored: {}", path, i + 1, error.what()));
    }
  }
  return records;
}

void check_records_file(std::string_view text, const std::string& path) { entries_of(text, path); }

// Entries that this release cannot read are kept. Each has a line, so that changes to a committed file are easy to see.
std::string with_record(std::string_view text, const std::string& path, const TuningRecord& record) {
  const auto subject = [](const Json& entry) {
    Json::Array parts;
    for (const char* key : {"kernel", "gpu", "arguments"}) parts.push_back(entry.find(key) ? *entry.find(key) : Json());
    return to_string(parts);
  };
  const Json added = entry_of(record);
  Json::Array entries = entries_of(text, path);
  std::erase_if(entries, [&](const Json& entry) { return subject(entry) == subject(added); });
  entries.push_back(added);
  return fmt::format("{{\"{}\": [\n{}\n]}}\n", kListKey,
                     join(entries, ",\n", [](const Json& entry) { return to_string(entry); }));
}

std::vector<TuningRecord> records_for(const std::string& kernel, const Gpu& gpu) {
  std::vector<TuningRecord> records;
  const auto add = [&](const std::vector<TuningRecord>& all) {
    for (const TuningRecord& record : all) {
      if (record.kernel == kernel && record.gpu == gpu.model()) records.push_back(record);
    }
  };
  add(records_from_environment());
  add(parse_records(DiskCache::from_environment().load_tuning(kernel), "the cache", log_warning));
  return records;
}

ConfigPicker recorded_configs(std::vector<TuningRecord> records, std::vector<PlanParameter> parameters) {
  if (records.empty()) return nullptr;
  std::ranges::reverse(records);
  return [records = std::move(records), parameters = std::move(parameters)](const ScheduleConfig& chosen,
                                                                            const ConfigSpace& space) {
    for (const TuningRecord& record : records) {
      if (space.group >= std::ssize(record.groups) || !record.example.is_in_class(parameters, space.guards)) continue;
      // A winner was measured against one default, and says nothing about another.
      const TuningRecord::Group& group = record.groups[space.group];
      if (with_changes(chosen, group.chosen) != chosen) continue;
      const ScheduleConfig winner = with_changes(chosen, group.changes);
      if (!space(winner)) continue;
      log_line(fmt::format("tuned for {}: {}", to_string(record.example.json()), to_string(group.changes)));
      return winner;
    }
    return chosen;
  };
}

}  // namespace frit
