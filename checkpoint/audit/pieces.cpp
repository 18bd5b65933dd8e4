#include "checkpoint/audit/pieces.h"

#include <llvm/Support/Threading.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>

namespace frit::audit {

void cut(std::vector<Piece>& pieces, std::size_t tensor, std::int64_t count, std::int64_t size) {
  for (std::int64_t begin = 0; begin < count; begin += size) {
    pieces.push_back({tensor, begin, std::min(size, count - begin)});
  }
}

void for_each_piece(const std::vector<Piece>& pieces, const Progress& progress,
                    const std::function<void(const Piece&)>& work) {
  std::int64_t total = 0, done = 0;
  for (const Piece& piece : pieces) total += piece.count;

  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  const auto take_pieces = [&] {
    try {
      for (std::size_t i = next++; i < pieces.size(); i = next++) {
        work(pieces[i]);
        const std::lock_guard lock(mutex);
        done += pieces[i].count;
        if (progress && !failure) progress(static_cast<double>(done) / static_cast<double>(total));
      }
    } catch (...) {
      next = pieces.size();
      const std::lock_guard lock(mutex);
      if (!failure) failure = std::current_exception();
    }
  };
  {
    const std::size_t cores = llvm::hardware_concurrency().compute_thread_count();
    std::vector<std::jthread> helpers;
    for (std::size_t i = 1; i < std::min(cores, pieces.size()); ++i) helpers.emplace_back(take_pieces);
    take_pieces();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace frit::audit
