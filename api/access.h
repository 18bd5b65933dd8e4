#pragma once

#include <memory>
#include <utility>

#include "frit/frit.h"

namespace frit {

// The way into the public classes' private parts, for the files that implement them.
struct Access {
  template <class Public>
  static auto& impl(const Public& object) {
    return *object.impl_;
  }
  template <class Public>
  using Impl = typename Public::Impl;
  template <class Public>
  static Public make(std::shared_ptr<const typename Public::Impl> impl) {
    return Public(std::move(impl));
  }
  static int number(const Device& device) { return device.number_; }
};

}  // namespace frit
