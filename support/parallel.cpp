#include "support/parallel.h"

#include <llvm/Support/Threading.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

namespace frit {

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& job, int threads) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::exception_ptr> failures(count);
  const auto work = [&] {
    for (std::size_t i = next++; i < count; i = next++) {
      try {
        job(i);
      } catch (...) {
        failures[i] = std::current_exception();
        next = count;
      }
    }
  };
  {
    const std::size_t wanted = threads > 0 ? threads : llvm::hardware_concurrency().compute_thread_count();
    std::vector<std::jthread> workers;
    while (workers.size() + 1 < std::min(wanted, count)) workers.emplace_back(work);
    work();
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace frit
