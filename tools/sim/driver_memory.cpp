// Entry points for memory.
#include <fmt/core.h>

#include <cstring>

#include "tools/sim/driver.h"

namespace frit::sim {
namespace {

uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

std::shared_ptr<Region> device_bytes(uint64_t address, size_t bytes, bool written) {
  std::shared_ptr<Region> region = find_region(address, bytes);
  if (!region)
    fail(kInvalidValue, fmt::format("{} bytes at {:#x} are not within an allocation or mapping", bytes, address));
  require(!written || region->writable_mappings > 0, kInvalidValue, "the destination is read-only");
  return region;
}

uint64_t allocate(Driver& driver, size_t bytes, Handle context) {
  require(bytes <= kDeviceMemoryBytes, kOutOfMemory, "the allocation is larger than the device's memory");
  auto allocation = std::make_shared<Allocation>(bytes, driver.context(context).device, true);
  driver.memory[allocation->address()] = {context, allocation};
  return allocation->address();
}

std::shared_ptr<Allocation> release(Driver& driver, uint64_t address) {
  auto entry = driver.memory.extract(address);
  require(!entry.empty(), kInvalidValue, "the address is not the start of an allocation");
  return std::move(entry.mapped().allocation);
}

enum Sides { kToDevice = 1, kFromDevice = 2 };

// A call without a stream is one that waits.
int transfer(std::optional<Handle> stream, size_t bytes, const Work& check, const Work& work) {
  return with_driver([&](Driver& driver) {
    driver.context_of_stream(stream.value_or(kLegacyStream));
    if (!stream) driver.check_unsafe_call();
    if (bytes == 0) return;
    check();
    if (!stream) driver.end_chains(driver.current_context());
    driver.chain_on(stream.value_or(kLegacyStream)).reset();
    // A graph is checked again when it runs: its memory may have been freed by then.
    driver.submit(stream.value_or(kLegacyStream), [check, work] {
      check();
      work();
    });
  });
}

int copy(uint64_t to, uint64_t from, size_t bytes, int sides, std::optional<Handle> stream) {
  const auto check = [=] {
    require(to != 0 && from != 0, kInvalidValue, "a pointer is null");
    if ((sides & kToDevice) != 0) device_bytes(to, bytes, true);
    if ((sides & kFromDevice) != 0) device_bytes(from, bytes, false);
  };
  return transfer(stream, bytes, check, [=] { std::memmove(host_pointer(to), host_pointer(from), bytes); });
}

int fill(uint64_t to, uint8_t value, size_t bytes, std::optional<Handle> stream) {
  return transfer(
      stream, bytes, [=] { device_bytes(to, bytes, true); }, [=] { std::memset(host_pointer(to), value, bytes); });
}

}  // namespace

FRIT_SIM_EXPORT int cuMemAlloc_v2(uint64_t* address, size_t bytes) {
  return with_driver([&](Driver& driver) {
    const Handle context = driver.current_context();
    require(address != nullptr && bytes != 0, kInvalidValue, "an allocation needs a size and a place for its address");
    driver.check_unsafe_call();
    *address = allocate(driver, bytes, context);
  });
}

FRIT_SIM_EXPORT int cuMemFree_v2(uint64_t address) {
  return with_driver([&](Driver& driver) {
    driver.current_context();
    driver.check_unsafe_call();
    if (address != 0) release(driver, address);
  });
}

FRIT_SIM_EXPORT int cuMemAllocAsync(uint64_t* address, size_t bytes, Handle stream) {
  return with_driver([&](Driver& driver) {
    driver.capture_on(stream);
    output(address) = 0;
    if (bytes != 0) *address = allocate(driver, bytes, driver.context_of_stream(stream));
  });
}

FRIT_SIM_EXPORT int cuMemFreeAsync(uint64_t address, Handle stream) {
  return with_driver([&](Driver& driver) {
    driver.capture_on(stream);
    // The work only holds the memory, so a graph keeps it for as long as the graph lives.
    if (address != 0) driver.submit(stream, [allocation = release(driver, address)] {});
  });
}

FRIT_SIM_EXPORT int cuMemcpyHtoD_v2(uint64_t to, const void* from, size_t bytes) {
  return copy(to, address_of(from), bytes, kToDevice, std::nullopt);
}

FRIT_SIM_EXPORT int cuMemcpyDtoH_v2(void* to, uint64_t from, size_t bytes) {
  return copy(address_of(to), from, bytes, kFromDevice, std::nullopt);
}

FRIT_SIM_EXPORT int cuMemcpyDtoD_v2(uint64_t to, uint64_t from, size_t bytes) {
  return copy(to, from, bytes, kToDevice | kFromDevice, std::nullopt);
}

FRIT_SIM_EXPORT int cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t bytes, Handle stream) {
  return copy(to, address_of(from), bytes, kToDevice, stream);
}

FRIT_SIM_EXPORT int cuMemcpyDtoHAsync_v2(void* to, uint64_t from, size_t bytes, Handle stream) {
  return copy(address_of(to), from, bytes, kFromDevice, stream);
}

FRIT_SIM_EXPORT int cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, Handle stream) {
  return copy(to, from, bytes, kToDevice | kFromDevice, stream);
}

FRIT_SIM_EXPORT int cuMemsetD8_v2(uint64_t to, uint8_t value, size_t bytes) {
  return fill(to, value, bytes, std::nullopt);
}

FRIT_SIM_EXPORT int cuMemsetD8Async(uint64_t to, uint8_t value, size_t bytes, Handle stream) {
  return fill(to, value, bytes, stream);
}

FRIT_SIM_EXPORT int cuPointerGetAttribute(void* value, int attribute, uint64_t address) {
  return with_driver([&](Driver& driver) {
    enum { kContext = 1, kMemoryType = 2, kDeviceOrdinal = 9 };
    enum { kHostMemory = 1, kDeviceMemory = 2 };
    const std::shared_ptr<Region> region = device_bytes(address, 1, false);
    if (attribute == kMemoryType) {
      output(static_cast<unsigned*>(value)) = region->owns_memory ? kDeviceMemory : kHostMemory;
      return;
    }
    require(attribute == kContext || attribute == kDeviceOrdinal, kInvalidValue,
            "the pointer attribute is not simulated");
    // A mapping serves every device, so it is said to belong to whoever asks.
    const auto entry = driver.memory.find(region->base);
    const Handle context = entry != driver.memory.end() ? entry->second.context : driver.current_context();
    if (attribute == kContext) {
      output(static_cast<Handle*>(value)) = context;
    } else {
      output(static_cast<int*>(value)) = driver.context(context).device;
    }
  });
}

}  // namespace frit::sim
