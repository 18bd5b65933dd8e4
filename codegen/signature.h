#pragma once

#include <map>
#include <string>
#include <vector>

#include "codegen/writer.h"
#include "compiler/memory.h"

namespace frit {

// The C++ type that holds one element. A narrow float's is an unsigned integer of its bits.
std::string_view c_type(DType type);

// The parameters of one kernel, added as its code asks for them.
class Signature {
 public:
  Signature(const Graph& graph, const Memory& memory, Writer& writer);

  const std::string& pointer(int parameter);
  // A value that the host works out for each launch.
  const std::string& host_value(const Expr& value, DType type);

  std::vector<KernelArgument> arguments() const;
  std::vector<std::string> declarations() const;

 private:
  struct Entry {
    KernelArgument argument;
    std::string name;
    std::string declaration;
  };

  std::vector<const Entry*> ordered() const;

  const Graph& graph_;
  const Memory& memory_;
  Writer& writer_;
  std::vector<std::string> names_;  // of the graph's parameters
  std::map<int, Entry> pointers_;
  std::map<std::pair<Expr, DType>, Entry> values_;
};

}  // namespace frit
