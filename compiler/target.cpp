#include "compiler/target.h"

#include <charconv>

#include "support/error.h"

namespace frit {
namespace {

// T4, A100, A10, L40S, H100, B200 and RTX 5090.
int multiprocessors(int capability) {
  switch (capability) {
    case 75: return 40;
    case 80: return 108;
    case 86: return 72;
    case 89: return 142;
    case 90: return 132;
    case 100:
    case 103: return 148;
    case 120: return 170;
    default: return 64;
  }
}

// Code for sm_80 also runs on sm_86, which has less than an A100.
int shared_kibibytes(int capability) {
  return capability < 80 ? 64 : capability == 90 || capability / 10 == 10 ? 227 : 99;
}

}  // namespace

Target parse_target(std::string_view name) {
  int capability = 0;
  std::string_view suffix = name;
  if (name.starts_with("sm_")) {
    const char* end = name.data() + name.size();
    suffix = {std::from_chars(name.data() + 3, end, capability).ptr, end};
  }
  if (capability <= 0 || (!suffix.empty() && suffix != "a" && suffix != "f")) {
    fail("'{}' is not a GPU architecture; write one such as sm_80, sm_90 or sm_100a", name);
  }
  if (capability < 75) fail("{} is too old: frit supports sm_75 and later", name);
  return {std::string(name), capability, multiprocessors(capability), shared_kibibytes(capability) * 1024};
}

}  // namespace frit
