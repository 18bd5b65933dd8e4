#pragma once

#include <stdexcept>
#include <string>

#define FRIT_API __attribute__((visibility("default")))

namespace frit {

// The one exception that frit throws. what() is a whole message, fit to show to a user.
class FRIT_API Error : public std::runtime_error {
 public:
  enum class Kind {
    input,     // a fault in the program, its arguments or a file
    system,    // the driver, the GPU, NVRTC or the operating system
    internal,  // a bug in frit
  };

  Error(Kind kind, const std::string& message, int line = 0, int column = 0)
      : std::runtime_error(message), kind_(kind), line_(line), column_(column) {}

  Kind kind() const noexcept { return kind_; }

  // The place of the fault in the program's text, counted from 1; 0 where it has none.
  int line() const noexcept { return line_; }
  int column() const noexcept { return column_; }

 private:
  Kind kind_;
  int line_;
  int column_;
};

}  // namespace frit
