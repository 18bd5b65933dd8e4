#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "api/inspect.h"

namespace frit {

// A program's warnings, each kept once. Any thread may use it.
class Warnings {
 public:
  // Adds the front end's.
  void add(const Elaboration& elaboration);
  // Notes the values that a call has compiled in, and warns of an argument that has had many.
  void count_values(const Elaboration& elaboration, std::span<const ArgumentSpec> signature);

  std::size_t size() const { return size_.load(std::memory_order_acquire); }
  std::vector<std::string> list() const;

 private:
  // These need the lock.
  void add_once(const std::string& text);
  void count_value(const std::string& name, std::string value);

  mutable std::mutex mutex_;
  std::vector<std::string> texts_;
  std::atomic<std::size_t> size_ = 0;
  std::map<std::string, std::set<std::string>> values_;
};

}  // namespace frit
