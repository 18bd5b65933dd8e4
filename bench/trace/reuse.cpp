#include "bench/trace/reuse.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

namespace frit::trace {
namespace {

constexpr std::size_t kMostTouches = 1 << 17;
constexpr int kMostHalvings = 12;
constexpr double kNever = std::numeric_limits<double>::infinity();

}  // namespace

bool Reuse::is_sampled(std::uint64_t sector) const {
  const std::uint64_t mixed = sector * 0x9e3779b97f4a7c15;
  return ((mixed ^ mixed >> 32) * 0xd6e8feb86659fd93 >> 32 & ((1U << halvings_) - 1)) == 0;
}

void Reuse::access(const GlobalAccess& access, bool is_store) {
  for (const std::uint64_t sector : access.sectors) {
    if (!is_sampled(sector)) continue;
    touches_.push_back({.sector = sector,
                        .time = static_cast<double>(accesses_),
                        .step = access.step,
                        .is_store = is_store,
                        .lanes = static_cast<float>(access.lanes) / static_cast<float>(access.sectors.size())});
  }
  ++accesses_;
}

void Reuse::finish_warp(std::int64_t block, double start) {
  for (Touch& touch : std::span(touches_).subspan(finished_)) {
    touch.block = block;
    touch.time = start + touch.time / static_cast<double>(accesses_);
  }
  while (touches_.size() > kMostTouches && halvings_ < kMostHalvings) {
    ++halvings_;
    std::erase_if(touches_, [&](const Touch& touch) { return !is_sampled(touch.sector); });
  }
  finished_ = touches_.size();
  accesses_ = 0;
}

void Reuse::find_gaps() {
  std::sort(touches_.begin(), touches_.end(), [](const Touch& a, const Touch& b) {
    return std::tie(a.sector, a.time, a.block, a.step) < std::tie(b.sector, b.time, b.block, b.step);
  });
  double touched = 0, stored = 0;
  for (std::size_t i = 0; i < touches_.size(); ++i) {
    Touch& touch = touches_[i];
    if (i == 0 || touches_[i - 1].sector != touch.sector) touched = stored = -kNever;
    touch.gap = static_cast<float>(touch.time - touched);
    touch.store_gap = static_cast<float>(touch.time - stored);
    touched = touch.time;
    if (touch.is_store) stored = touch.time;
  }
  std::sort(touches_.begin(), touches_.end(), [](const Touch& a, const Touch& b) { return a.block < b.block; });
}

std::span<const Reuse::Touch> Reuse::touches(std::int64_t first_block, std::int64_t end_block) const {
  const auto start_of = [&](std::int64_t block) {
    return std::partition_point(touches_.begin(), touches_.end(),
                                [&](const Touch& each) { return each.block < block; });
  };
  return {start_of(first_block), start_of(end_block)};
}

double Reuse::lifetime(std::span<const Touch> touches, double copies, double cache_bytes) const {
  // A touch accounts for its sector's place during the gap before it, or the lifetime if that is shorter.
  const auto bytes_held = [&](double life) {
    double held = 0;
    for (const Touch& touch : touches) held += std::min<double>(touch.gap, life);
    return std::ldexp(held * copies * kSectorBytes, halvings_);
  };
  double low = 1e-9, high = 1e9;
  for (int i = 0; i < 16; ++i) {
    const double middle = std::sqrt(low * high);
    (bytes_held(middle) > cache_bytes ? high : low) = middle;
  }
  return low;
}

}  // namespace frit::trace
