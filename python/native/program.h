#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>

#include "frit/program.h"
#include "python/native/arrays.h"
#include "python/native/interface.h"

namespace frit::python {

// frit.Program. The GIL guards its members, which only grow.
class Callable {
 public:
  Callable(std::string text, Options options);

  nb::object call(const nb::kwargs& keywords);
  const ParsedProgram& parsed() const { return *parsed_; }

 private:
  const Program& program_for(const Arguments& arguments);
  const Interface& add_outputs(Arguments& arguments);

  std::string text_;
  Options options_;
  std::shared_ptr<const ParsedProgram> parsed_;
  std::map<int, Program> programs_;  // by GPU
  std::deque<Interface> interfaces_;
  ArrayTypes types_;
};

}  // namespace frit::python
