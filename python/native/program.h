#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "frit/program.h"
#include "python/native/arrays.h"
#include "python/native/interface.h"

namespace frit::python {

// frit.Program. The GIL guards its members, which only grow.
class Callable {
 public:
  Callable(std::shared_ptr<const ParsedProgram> parsed, Options options);

  nb::object call(const nb::kwargs& keywords);
  // Each of `lists` is a list, and all are equally long.
  nb::list for_each(const nb::dict& lists, const nb::dict& shared, std::size_t count);
  // The default's microseconds and the winner's. `progress` is a function of a line, or None.
  nb::tuple tune(const nb::dict& keywords, int candidates, const nb::bytes& save_to, const nb::object& progress);
  const ParsedProgram& parsed() const { return *parsed_; }

 private:
  struct Placed {
    Program program;
    std::size_t warnings_seen = 0;
  };

  Placed& program_for(const Arguments& arguments);
  void report_warnings(Placed& placed);
  const Interface& add_outputs(Arguments& arguments);

  Options options_;
  std::shared_ptr<const ParsedProgram> parsed_;
  std::map<int, Placed> programs_;  // by GPU
  std::set<std::string> warnings_;  // those reported
  std::deque<Interface> interfaces_;
  ArrayTypes types_;
};

}  // namespace frit::python
