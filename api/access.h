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
  using BundleImpl = Bundle::Impl;
  using KernelImpl = Kernel::Impl;
  using ProgramImpl = Program::Impl;
  static Program make(std::shared_ptr<ProgramImpl> impl) { return Program(std::move(impl)); }
  static Bundle make(std::shared_ptr<const BundleImpl> impl) { return Bundle(std::move(impl)); }
  static Kernel make(std::shared_ptr<const KernelImpl> impl) { return Kernel(std::move(impl)); }
  static int number(const Device& device) { return device.number_; }
};

}  // namespace frit
