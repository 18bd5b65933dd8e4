#pragma once

#include <map>
#include <vector>

namespace frit {

// A map that forgets what was added within a scope, as a block of code forgets its variables.
template <class Key, class Value>
class ScopedMap {
 public:
  const Value* find(const Key& key) const {
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : &found->second;
  }

  // An entry that is there already stays.
  const Value& add(const Key& key, Value value) {
    const auto [entry, is_new] = entries_.try_emplace(key, std::move(value));
    if (is_new) order_.push_back(entry);
    return entry->second;
  }

  std::size_t size() const { return order_.size(); }
  // Goes back to when size() gave this.
  void truncate(std::size_t size) {
    for (; order_.size() > size; order_.pop_back()) entries_.erase(order_.back());
  }

 private:
  std::map<Key, Value> entries_;
  std::vector<typename std::map<Key, Value>::iterator> order_;
};

}  // namespace frit
