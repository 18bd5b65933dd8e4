#include "checkpoint/audit/pieces.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "support/parallel.h"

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

  std::mutex mutex;
  bool is_cancelled = false;  // stays set if `progress` throws, so that it is not called again
  parallel_for(pieces.size(), [&](std::size_t i) {
    work(pieces[i]);
    const std::lock_guard lock(mutex);
    done += pieces[i].count;
    if (!progress || std::exchange(is_cancelled, true)) return;
    progress(static_cast<double>(done) / static_cast<double>(total));
    is_cancelled = false;
  });
}

}  // namespace frit::audit
