#pragma once

#include <fmt/core.h>

#include <utility>

#include "frit/error.h"

namespace frit {

// A fault in the user's program, arguments or files.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> text, Args&&... args) {
  throw Error(Error::Kind::input, fmt::format(text, std::forward<Args>(args)...));
}

// A fault in the driver, the GPU, NVRTC or the operating system.
template <class... Args>
[[noreturn]] void fail_system(fmt::format_string<Args...> text, Args&&... args) {
  throw Error(Error::Kind::system, fmt::format(text, std::forward<Args>(args)...));
}

// A bug in frit.
template <class... Args>
[[noreturn]] void fail_internal(fmt::format_string<Args...> text, Args&&... args) {
  throw Error(Error::Kind::internal, "internal error in frit: " + fmt::format(text, std::forward<Args>(args)...));
}

}  // namespace frit
