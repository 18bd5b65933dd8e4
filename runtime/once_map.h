#pragma once

#include <map>
#include <mutex>

namespace frit {

// A value for each key, made by the first thread that asks while the others wait. Different keys do not wait for each
// other. If `make` throws or gives null, the next to ask tries again.
template <class Key, class Pointer>
class OnceMap {
 public:
  template <class Make>
  Pointer get(const Key& key, Make make) {
    Slot& slot = slot_of(key);
    const std::lock_guard lock(slot.mutex);
    if (slot.value == nullptr) slot.value = make();
    return slot.value;
  }

 private:
  struct Slot {
    std::mutex mutex;
    Pointer value = nullptr;
  };

  Slot& slot_of(const Key& key) {
    const std::lock_guard lock(mutex_);
    return slots_[key];
  }

  std::mutex mutex_;
  std::map<Key, Slot> slots_;
};

}  // namespace frit
