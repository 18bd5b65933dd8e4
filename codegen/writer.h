#pragma once

#include <fmt/core.h>

#include <list>
#include <map>
#include <set>
#include <string>
#include <string_view>

namespace frit {

// Indented source text, to which lines can also be added at places marked earlier.
class Writer {
 public:
  struct Mark {
    std::string* text = nullptr;
    int depth = 0;
  };

  explicit Writer(int depth = 0) : depth_(depth) {}

  template <class... Args>
  void line(fmt::format_string<Args...> text, Args&&... args) {
    add({&chunks_.back(), depth_}, fmt::format(text, std::forward<Args>(args)...));
  }
  static void add(Mark mark, std::string_view line);

  // A place before all that is written from now on.
  Mark mark();

  // Starts and ends a braced block.
  void open(std::string_view head);
  void close();

  // A new identifier: `prefix` and a number.
  std::string fresh(std::string_view prefix);
  // A new identifier made of a user's name. It has an underscore at its end or before a number, as no other does.
  std::string fresh_for(std::string_view user_name);

  std::string text() const;

 private:
  std::list<std::string> chunks_{1};
  int depth_;
  std::map<std::string, int, std::less<>> counts_;
  std::set<std::string> taken_;
};

// The ASCII letters, digits and single underscores of a name, starting with a letter.
std::string identifier(std::string_view name);

}  // namespace frit
