#pragma once

#include <gtest/gtest.h>

#include <string>

#include "frit/error.h"

namespace frit {

// Whether `action` throws a system Error whose message holds every one of `parts`.
template <class Action>
::testing::AssertionResult breaks_down(Action action, std::initializer_list<std::string> parts) {
  try {
    action();
  } catch (const Error& error) {
    bool matches = error.kind() == Error::Kind::system;
    for (const std::string& part : parts) matches &= std::string(error.what()).find(part) != std::string::npos;
    return ::testing::AssertionResult(matches) << "the error is: " << error.what();
  }
  return ::testing::AssertionFailure() << "there is no error";
}

}  // namespace frit
