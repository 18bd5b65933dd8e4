#define FMT_HEADER_ONLY
#include <fmt/format.h>

#include <string>

// Taking its address makes the compiler emit the one function that fmt::format calls.
[[gnu::used]] static std::string (*const emitted_vformat)(fmt::string_view, fmt::format_args) = &fmt::vformat;
