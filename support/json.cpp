// Compiled as C++17: see json.h.
#include "support/json.h"

#include <llvm/Support/JSON.h>
#include <llvm/Support/raw_ostream.h>

#include <algorithm>
#include <cmath>

#include "support/error.h"

namespace frit {
namespace {

constexpr int kMaxNesting = 64;

// What LLVM's parser does not tell: it recurses without limit, and drops a repeated key in silence.
struct Outline {
  int depth = 0;
  std::size_t keys = 0;
};

Outline outline_of(std::string_view text) {
  Outline outline;
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (c == '\\') ++i;
    } else if (c == '{' || c == '[') {
      outline.depth = std::max(outline.depth, ++depth);
    } else if (c == '}' || c == ']') {
      --depth;
    } else if (c == ':') {
      ++outline.keys;
    }
  }
  return outline;
}

Json from_llvm(const llvm::json::Value& value, std::size_t& keys) {
  if (const auto boolean = value.getAsBoolean()) return *boolean;
  if (const auto integer = value.getAsInteger()) return *integer;
  if (const auto real = value.getAsNumber()) return *real;
  if (const auto string = value.getAsString()) return string->str();
  if (const llvm::json::Array* items = value.getAsArray()) {
    Json::Array array;
    array.reserve(items->size());
    for (const llvm::json::Value& item : *items) array.push_back(from_llvm(item, keys));
    return array;
  }
  if (const llvm::json::Object* members = value.getAsObject()) {
    keys += members->size();
    Json::Object object;
    for (const auto& member : *members) object.emplace_back(member.first.str(), from_llvm(member.second, keys));
    std::sort(object.begin(), object.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
    return object;
  }
  return {};
}

std::string as_utf8(const std::string& text) { return llvm::json::isUTF8(text) ? text : llvm::json::fixUTF8(text); }

void write(llvm::json::OStream& out, const Json& json) {
  if (const auto* boolean = json.as<bool>()) return out.value(*boolean);
  if (const auto* integer = json.as<std::int64_t>()) return out.value(*integer);
  if (const auto* real = json.as<double>(); real && std::isfinite(*real)) return out.value(*real);
  if (const auto* string = json.as<std::string>()) return out.value(as_utf8(*string));
  if (const auto* array = json.as<Json::Array>()) {
    out.arrayBegin();
    for (const Json& item : *array) write(out, item);
    return out.arrayEnd();
  }
  if (const auto* object = json.as<Json::Object>()) {
    out.objectBegin();
    for (const auto& [key, value] : *object) {
      out.attributeBegin(as_utf8(key));
      write(out, value);
      out.attributeEnd();
    }
    return out.objectEnd();
  }
  out.value(nullptr);
}

}  // namespace

Json::Json() = default;
Json::Json(bool value) : value_(value) {}
Json::Json(double value) : value_(value) {}
Json::Json(const char* value) : value_(std::string(value)) {}
Json::Json(std::string_view value) : value_(std::string(value)) {}
Json::Json(std::string value) : value_(std::move(value)) {}
Json::Json(Array value) : value_(std::move(value)) {}
Json::Json(Object value) : value_(std::move(value)) {}

const Json* Json::find(std::string_view key) const {
  if (const Object* object = as<Object>()) {
    for (const auto& [name, value] : *object) {
      if (name == key) return &value;
    }
  }
  return nullptr;
}

Json parse_json(std::string_view text, std::string_view subject) {
  const Outline outline = outline_of(text);
  if (outline.depth > kMaxNesting) fail("{} nests more than {} deep", subject, kMaxNesting);
  auto value = llvm::json::parse(text);
  if (!value) fail("{} is not valid JSON: {}", subject, llvm::toString(value.takeError()));
  std::size_t keys = 0;
  Json json = from_llvm(*value, keys);
  if (keys != outline.keys) fail("{} has a repeated key", subject);
  return json;
}

std::string to_string(const Json& json, int indent) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::json::OStream out(stream, indent);
  write(out, json);
  out.flush();
  return text;
}

}  // namespace frit
