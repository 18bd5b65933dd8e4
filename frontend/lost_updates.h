#pragma once

#include <unordered_map>
#include <vector>

#include "frontend/context.h"
#include "frontend/syntax.h"

namespace frit::frontend {

// In NumPy, `q = x[:2]; q *= 2` changes x. Here it changes only q, which is surely a mistake if q is not read again.
class LostUpdates {
 public:
  // Says that the node is now the contents of this input.
  void add_contents(const Node* node, int parameter) { contents_[node] = parameter; }

  // Notes an update of a name that held `old`, and gives its number: -1 if the name is not a view of an input.
  // `previous` is the number of the name's last update, or -1 if it has been bound since.
  int add(Context& context, Word name, const Node* old, int previous);
  void mark_read(int update) { updates_[update].is_read = true; }

  void warn(Context& context) const;

 private:
  struct Update {
    Word name;
    int parameter;
    bool is_read = false;
  };

  int viewed_input(Context& context, const Node* node) const;

  std::unordered_map<const Node*, int> contents_;
  std::vector<Update> updates_;
};

}  // namespace frit::frontend
