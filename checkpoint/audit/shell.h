#pragma once

#include <string>
#include <string_view>

namespace frit::audit {

// The text as one word of a shell command, on one line and with nothing that a terminal would act on.
std::string shell_word(std::string_view text);

// The same for a path, which must not pass for an option.
std::string shell_path(const std::string& path);

// With control characters as \xNN, since a name must not move a terminal's cursor.
std::string printable(std::string_view text);

}  // namespace frit::audit
