#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/json.h"

namespace frit::audit {

// A model's config.json. Members that are not set keep their text, since Python reads more than JSON does: it tells
// 1.0 from 1, and takes Infinity.
class ModelConfig {
 public:
  explicit ModelConfig(std::string path);

  // Nothing if the member is absent or null.
  std::optional<Json> find(std::string_view key) const;
  void set(const std::string& key, const Json& value);
  void erase(std::string_view key);

  std::string text() const;

 private:
  struct Member {
    std::string key;
    std::string value;  // as text
  };

  void add(std::string_view member, std::size_t colon);

  std::string path_;
  std::vector<Member> members_;
};

}  // namespace frit::audit
