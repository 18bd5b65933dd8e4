#include "tools/sim/copy_groups.h"

#include "tools/sim/fault.h"

namespace frit::sim {

void land(SharedMemory& shared, const Piece& piece, const Visit& visit) {
  require(std::equal(piece.source.begin(), piece.source.end(), shared.data(piece.place)), kLaunchFailed,
          "copy in flight: the source of a cp.async changed before the wait");
  shared.end_write(piece.place, piece.bytes, visit);
}

void CopyGroups::begin_cluster() {
  for (Queue& queue : queues_) queue.in_flight.clear();
  bulk_queues_.clear();
}

CopyGroups::Queue& CopyGroups::queue_of(int warp, int lane) {
  if (queues_.empty()) queues_.resize(warps_ * kWarpSize);
  return queues_[warp * kWarpSize + lane];
}

void CopyGroups::add(int warp, int lane, const Piece& piece) {
  Queue& queue = queue_of(warp, lane);
  queue.in_flight.push_back({piece, queue.groups});
  ++queue.begun;
}

void CopyGroups::land_oldest(Queue& queue, size_t copies, const Visit& visit) {
  for (size_t i = 0; i < copies; ++i) land(shared_, queue.in_flight[i].piece, visit);
  queue.in_flight.erase(queue.in_flight.begin(), queue.in_flight.begin() + static_cast<ptrdiff_t>(copies));
}

void CopyGroups::wait(int warp, int lane, uint32_t pending) {
  Queue& queue = queue_of(warp, lane);
  size_t copies = 0;
  while (copies < queue.in_flight.size() && queue.groups - queue.in_flight[copies].group > pending) ++copies;
  land_oldest(queue, copies, clocks_.visit(warp, lane));
}

void CopyGroups::complete(int warp, int lane, uint32_t copies, const Visit& visit) {
  Queue& queue = queue_of(warp, lane);
  const size_t later = queue.begun - copies;
  if (later < queue.in_flight.size()) land_oldest(queue, queue.in_flight.size() - later, visit);
}

void CopyGroups::add_bulk(int warp, int lane, BulkStore store) {
  BulkQueue& queue = bulk_queues_[{warp, lane}];
  store.group = queue.groups;
  queue.in_flight.push_back(std::move(store));
}

void CopyGroups::wait_bulk(int warp, int lane, uint32_t pending, bool reads_only) {
  BulkQueue& queue = bulk_queues_[{warp, lane}];
  Visit visit = clocks_.visit(warp, lane);
  visit.async_proxy = true;
  auto store = queue.in_flight.begin();
  for (; store != queue.in_flight.end() && queue.groups - store->group > pending; ++store) {
    for (const Place place : store->read) shared_.end_read(place, visit);
    store->read.clear();
    if (reads_only) continue;
    for (const auto& [address, bytes] : store->written) global_.end_bulk_write(address, bytes);
  }
  if (!reads_only) queue.in_flight.erase(queue.in_flight.begin(), store);
}

}  // namespace frit::sim
