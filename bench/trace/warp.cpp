#include "bench/trace/warp.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

#include "support/error.h"

namespace frit::trace {
namespace {

constexpr Mask kAll = ~Mask{0};
constexpr std::int64_t kMostWork = 2'000'000'000;
constexpr int kAccessWork = 3;  // an access takes about as long as this many more steps

// The most words that these lanes want from one bank.
int deepest_bank(const Value& address, Mask lanes, int bytes) {
  std::array<std::array<std::uint32_t, kLanes>, 32> words;
  std::array<int, 32> depths{};
  for (; lanes != 0; lanes &= lanes - 1) {
    const std::uint32_t first = address.lanes[std::countr_zero(lanes)] / 4;
    for (std::uint32_t word = first; word < first + (bytes + 3) / 4; ++word) {
      std::uint32_t* const bank = words[word % 32].data();
      int& depth = depths[word % 32];
      if (std::find(bank, bank + depth, word) == bank + depth) bank[depth++] = word;
    }
  }
  return *std::max_element(depths.begin(), depths.end());
}

// A pass moves 128 bytes, so a wide access goes a half or a quarter of a warp at a time, unless it is a broadcast.
int passes(const Value& address, Mask lanes, int bytes) {
  if ((address.unknown & lanes) != 0) return (std::popcount(lanes) * bytes + 127) / 128;
  const int whole = deepest_bank(address, lanes, bytes);
  if (bytes <= 4 || whole <= 1) return whole;
  int total = 0;
  for (int width = 128 / bytes, first = 0; first < kLanes; first += width) {
    total += deepest_bank(address, lanes & ((Mask{1} << width) - 1) << first, bytes);
  }
  return total;
}

}  // namespace

Tracer::Tracer(const Launch& launch, const std::vector<Branch>& branches, bool is_detailed)
    : launch_(launch),
      branches_(branches),
      is_detailed_(is_detailed),
      needed_(slice(launch.steps, static_cast<int>(launch.slots.size()), is_detailed)),
      next_needed_(launch.steps.size() + 1, static_cast<int>(launch.steps.size())),
      slots_(launch.slots) {
  std::vector<bool> stops = needed_;
  for (const Branch& branch : branches) {
    if (branch.meeting != kEnd) stops[branch.meeting] = true;
  }
  std::set<int> written;
  for (auto at = static_cast<int>(launch.steps.size()) - 1; at >= 0; --at) {
    next_needed_[at] = stops[at] || is_detailed ? at : next_needed_[at + 1];
    if (needed_[at]) written.insert(launch.steps[at].results.begin(), launch.steps[at].results.end());
  }
  written_.assign(written.begin(), written.end());
}

void Tracer::run_block(std::int64_t block, Observer& observer) {
  observer_ = &observer;
  for (int first = 0; first < launch_.threads; first += kLanes) {
    run_warp(block, first);
    observer.finish_warp();
  }
}

int Tracer::first_access(std::int64_t block) {
  Observer nobody;
  observer_ = &nobody;
  stops_at_access_ = true;
  first_access_ = kEnd;
  run_warp(block, 0);
  stops_at_access_ = false;
  observer_ = nullptr;
  return first_access_;
}

void Tracer::run_warp(std::int64_t block, int first_thread) {
  for (const int slot : written_) slots_[slot].unknown = kAll;
  std::iota(slots_[kThreadSlot].lanes.begin(), slots_[kThreadSlot].lanes.end(), first_thread);
  slots_[kBlockSlot].lanes.fill(static_cast<std::uint32_t>(block));
  slots_[kThreadSlot].unknown = slots_[kBlockSlot].unknown = 0;
  run(0, kEnd, kAll >> std::max(0, first_thread + kLanes - launch_.threads));
}

Mask Tracer::run(int at, int stop, Mask active) {
  Mask returned = 0;
  while (active != 0 && at != stop && at != kEnd) {
    const int first = at;
    for (at = next_needed_[at]; at != stop; at = next_needed_[at + 1]) {
      if (at == std::ssize(launch_.steps)) fail("the trace ran past the kernel's last instruction");
      if (launch_.steps[at].is_control()) break;
      if (stops_at_access_ && launch_.steps[at].is_global()) {
        if (first_access_ == kEnd) first_access_ = at;
        return 0;
      }
      if (is_detailed_) observer_->reach(at);
      if (needed_[at]) execute(at, active);
    }
    observer_->issue(first, at == stop ? at : at + 1);
    if (at == stop) break;
    if (++work_ > kMostWork) fail("a block runs too many instructions to trace");

    const Step& step = launch_.steps[at];
    const auto target = static_cast<int>(step.detail);
    Mask taken = active, unknown = 0;
    if (step.guard >= 0) {
      unknown = active & slots_[step.guard].unknown;
      taken &= (slots_[step.guard].truth() ^ (step.guard_negated ? kAll : 0)) & ~unknown;
    }
    if (step.op != Op::branch) {  // if data decides, it is not taken
      active &= ~taken;
      if (step.op == Op::call) active |= run(target, kEnd, taken);
      if (step.op == Op::ret) returned |= taken;
      ++at;
      continue;
    }
    const Branch& branch = branches_[at];
    if (branch.on_data == target) taken |= unknown;
    if (unknown != 0 && branch.on_data == kEnd) {
      active = run_both_sides(at, active);
      at = branch.meeting;
    } else if (taken == 0 || taken == active) {
      at = taken == 0 ? at + 1 : target;
    } else {
      active = run(at + 1, branch.meeting, active & ~taken);
      active |= run(target, branch.meeting, taken);
      at = branch.meeting;
    }
  }
  return active | returned;
}

// Afterwards a slot is known only in the lanes where the two sides agree.
Mask Tracer::run_both_sides(int at, Mask active) {
  const Step& step = launch_.steps[at];
  const Mask unknown = active & slots_[step.guard].unknown;
  const Mask taken = active & (slots_[step.guard].truth() ^ (step.guard_negated ? kAll : 0)) & ~unknown;
  std::vector<Value> other;
  other.reserve(written_.size());
  for (const int slot : written_) other.push_back(slots_[slot]);
  Mask arrived = run(static_cast<int>(step.detail), branches_[at].meeting, taken | unknown);
  for (std::size_t i = 0; i < written_.size(); ++i) std::swap(other[i], slots_[written_[i]]);
  arrived |= run(at + 1, branches_[at].meeting, active & ~taken);
  for (std::size_t i = 0; i < written_.size(); ++i) {
    Value& value = slots_[written_[i]];
    if (value.unknown == other[i].unknown && value.lanes == other[i].lanes) continue;
    Mask differs = other[i].unknown;
    for (int lane = 0; lane < kLanes; ++lane) {
      differs |= Mask{value.lanes[lane] != other[i].lanes[lane]} << lane;
      if (taken >> lane & 1) value.lanes[lane] = other[i].lanes[lane];
    }
    value.unknown = (value.unknown & ~taken) | (other[i].unknown & taken) | (differs & unknown);
  }
  work_ += std::ssize(written_) / 2;
  return arrived;
}

void Tracer::execute(int at, Mask active) {
  const Step& step = launch_.steps[at];
  Mask lanes = active, unsure = 0;
  if (step.guard >= 0) {
    unsure = active & slots_[step.guard].unknown;
    lanes &= slots_[step.guard].truth() ^ (step.guard_negated ? kAll : 0);
  }
  ++work_;
  if (step.is_global()) {
    lanes |= unsure;  // where a mask decides the work, all of it is assumed
    access_global(at, lanes);
  } else if (step.op == Op::shared) {
    observer_->shared(at,
                      passes(slots_[step.sources[0]], (lanes | unsure) & kAll >> (kLanes - step.detail), step.bytes));
  } else if (step.op == Op::other) {
    results_.fill({});
  } else if ((lanes | unsure) != 0) {
    calculate(step, slots_, lanes | unsure, results_);
  }
  for (std::size_t i = 0; i < step.results.size(); ++i) {
    const Value& result = results_[std::min(i, results_.size() - 1)];
    Value& slot = slots_[step.results[i]];
    if (lanes == kAll) {
      slot.lanes = result.lanes;
    } else {
      for (Mask rest = lanes; rest != 0; rest &= rest - 1) {
        slot.lanes[std::countr_zero(rest)] = result.lanes[std::countr_zero(rest)];
      }
    }
    slot.unknown = (slot.unknown & ~lanes) | (result.unknown & lanes) | unsure;
  }
}

void Tracer::access_global(int at, Mask lanes) {
  const Step& step = launch_.steps[at];
  const Value &low = slots_[step.sources[0]], &high = slots_[step.sources[1]];
  std::array<std::uint64_t, kLanes> sectors;
  std::size_t count = 0;
  bool ascends = true;
  for (Mask rest = lanes; rest != 0; rest &= rest - 1) {
    const int lane = std::countr_zero(rest);
    const std::uint64_t sector =
        ((std::uint64_t{high.lanes[lane]} << 32 | low.lanes[lane]) + step.detail) / kSectorBytes;
    if (count > 0 && sector == sectors[count - 1]) continue;
    ascends &= count == 0 || sector > sectors[count - 1];
    sectors[count++] = sector;
  }
  if (!ascends) {
    std::sort(sectors.data(), sectors.data() + count);
    count = std::unique(sectors.data(), sectors.data() + count) - sectors.data();
  }
  work_ += kAccessWork;
  observer_->access(
      {at, std::popcount(lanes), std::span(sectors).first(count), ((low.unknown | high.unknown) & lanes) != 0});
  if (step.results.empty()) return;
  for (std::size_t i = 0; i < step.results.size(); ++i) results_.at(i) = {};
  if (count == 0) return;
  const auto found = launch_.indices.find(sectors[0] * kSectorBytes >> launch_.region_bits);
  if (found != launch_.indices.end()) load_indices(step, found->second);
}

// Element e is e times a stride near the golden section of the axis, so none repeats until all have been used.
void Tracer::load_indices(const Step& step, const Indices& indices) {
  auto stride = static_cast<std::uint64_t>(0.6180339887 * static_cast<double>(indices.extent));
  while (std::gcd(stride, indices.extent) != 1) ++stride;
  const Value &low = slots_[step.sources[0]], &high = slots_[step.sources[1]];
  for (int lane = 0; lane < kLanes; ++lane) {
    const std::uint64_t address = (std::uint64_t{high.lanes[lane]} << 32 | low.lanes[lane]) + step.detail;
    const std::uint64_t first = (address & ((std::uint64_t{1} << launch_.region_bits) - 1)) / indices.element_bytes;
    for (int byte = 0; byte < step.bytes; byte += indices.element_bytes) {
      const std::uint64_t element = first + byte / indices.element_bytes, round = element / indices.extent;
      const std::uint64_t start = round * 0x9e3779b97f4a7c15 >> 32;
      const std::uint64_t index = indices.same.value_or((element % indices.extent * stride + start) % indices.extent);
      results_.at(byte / 4).lanes[lane] |= static_cast<std::uint32_t>(index) << 8 * (byte % 4);
    }
  }
  for (Value& result : results_) result.unknown = indices.is_guess ? kAll : 0;
  work_ += 2 * kAccessWork;
}

}  // namespace frit::trace
