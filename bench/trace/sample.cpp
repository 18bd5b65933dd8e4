#include "bench/trace/sample.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "bench/trace/in_flight.h"
#include "bench/trace/reuse.h"

// A section's first blocks are traced in order, which shows how blocks share sectors once the cache is warm. A few runs
// of later blocks show how much work the rest do; or many single blocks, if that varies, as under a causal mask.
namespace frit::trace {
namespace {

constexpr int kRuns = 8;
constexpr int kUnevenBlocks = 256;
constexpr int kFewBlocks = 32;
constexpr std::size_t kMostSections = 256;

double ratio(double a, double b) { return b > 0 ? a / b : 0; }

struct Run {
  std::int64_t first;
  std::int64_t end;
};

// Counts what some blocks do.
class Tally : public Observer {
 public:
  Tally(const Launch& launch, const std::vector<int>& instructions_before, Reuse& reuse)
      : launch_(launch), instructions_before_(instructions_before), reuse_(reuse), steps_(launch.steps.size() + 1) {}

  void trace(Tracer& tracer, std::int64_t block, std::int64_t resident_blocks, Section& section) {
    block_ = block;
    // Blocks that all fit start together. Otherwise one starts as another ends, at an even pace.
    start_ = launch_.blocks <= resident_blocks ? 0 : static_cast<double>(block) / static_cast<double>(resident_blocks);
    instructions_ = sectors_ = 0;
    tracer.run_block(block, *this);
    section.most_instructions = std::max(section.most_instructions, instructions_);
    section.most_sectors = std::max(section.most_sectors, sectors_);
    ++section.traced;
    fewest_ = std::min(fewest_, instructions_);
  }

  std::int64_t fewest_instructions() const { return fewest_; }

  std::vector<Totals> totals() const {
    std::vector<Totals> totals = steps_;
    for (std::size_t at = 1; at < totals.size(); ++at) totals[at].issues += totals[at - 1].issues;
    totals.pop_back();
    return totals;
  }

  void issue(int first, int end) override {
    ++steps_[first].issues;
    --steps_[end].issues;
    instructions_ += instructions_before_[end] - instructions_before_[first];
  }

  void access(const GlobalAccess& access) override {
    reuse_.access(access, launch_.steps[access.step].op == Op::store);
    if (access.sectors.empty()) return;
    Totals& totals = steps_[access.step];
    totals.lanes += access.lanes;
    totals.sectors += static_cast<double>(access.sectors.size());
    totals.guessed += access.is_guess ? static_cast<double>(access.sectors.size()) : 0;
    totals.region = access.sectors[0] * kSectorBytes >> launch_.region_bits;
    sectors_ += std::ssize(access.sectors);
  }

  void finish_warp() override { reuse_.finish_warp(block_, start_); }

 private:
  const Launch& launch_;
  const std::vector<int>& instructions_before_;
  Reuse& reuse_;
  std::vector<Totals> steps_;  // `issues` is the change from the step before
  std::int64_t block_ = 0, instructions_ = 0, sectors_ = 0;
  std::int64_t fewest_ = std::numeric_limits<std::int64_t>::max();
  double start_ = 0;
};

// Follows shared memory and the loads in flight, once it is known which loads miss the cache.
struct Detail : Observer {
  Detail(const Launch& launch, const std::vector<Totals>& totals)
      : launch(launch), totals(totals), in_flight(launch), accesses(totals.size()), passes(totals.size()) {}

  void reach(int step) override { in_flight.reach(step); }
  void finish_warp() override { in_flight.finish_warp(); }

  // What the block has just loaded is not asked for again. What a few blocks share, such as a product's tile, is in
  // flight for each of them, but a broadcast operand adds next to nothing.
  void access(const GlobalAccess& access) override {
    if (launch.steps[access.step].op == Op::store || access.sectors.empty()) return;
    double fresh = 0;
    for (const std::uint64_t sector : access.sectors) {
      fresh += std::exchange(recent[sector % recent.size()], sector) != sector;
    }
    const double rate = ratio(totals[access.step].missed, totals[access.step].sectors);
    const double missed = rate * static_cast<double>(access.sectors.size());
    in_flight.load(access.step, kSectorBytes * std::max(missed, fresh * std::min(1.0, kFewBlocks * rate)));
  }

  void finish_block() {
    in_flight.finish_block();
    recent.fill(0);
  }

  void shared(int step, int count) override {
    ++accesses[step];
    passes[step] += count;
  }

  const Launch& launch;
  const std::vector<Totals>& totals;
  InFlight in_flight;
  std::vector<double> accesses, passes;
  std::array<std::uint64_t, 8191> recent{};  // sectors: about an L1 cache of them
};

// What was traced of a section: its first blocks, then runs of the others.
struct Traced {
  Run head;
  std::vector<Run> runs;
  std::vector<Totals> head_totals, rest_totals;  // the second is scaled to all the blocks after the head
};

class Sampler {
 public:
  Sampler(const Launch& launch, const Sampling& sampling)
      : launch_(launch),
        sampling_(sampling),
        branches_(analyse_branches(launch.steps)),
        tracer_(launch, branches_, false) {
    for (const Step& step : launch.steps) instructions_before_.push_back(instructions_before_.back() + step.is_first);
  }

  std::vector<Section> run() {
    const std::int64_t last = launch_.blocks - 1;
    sections_.push_back({});
    divide(0, tracer_.first_access(0), last, tracer_.first_access(last));
    sections_.back().blocks = launch_.blocks - sections_.back().first;
    const auto large =
        std::count_if(sections_.begin(), sections_.end(), [](const Section& s) { return s.blocks > kRuns; });
    const std::int64_t work = sampling_.work / std::max<std::int64_t>(large, 1);

    std::vector<Traced> traced;
    traced.reserve(sections_.size());
    for (Section& section : sections_) traced.push_back(trace(section, work));
    reuse_.find_gaps();
    Tracer detailed(launch_, branches_, true);
    for (std::size_t i = 0; i < sections_.size(); ++i) {
      add_up(sections_[i], traced[i]);
      add_detail(sections_[i], detailed, work / 16);
    }
    return sections_;
  }

 private:
  // Finds by bisection where the code that blocks start with changes.
  void divide(std::int64_t low, int low_start, std::int64_t high, int high_start) {
    if (low_start == high_start || sections_.size() == kMostSections) return;
    if (low + 1 == high) {
      sections_.back().blocks = high - sections_.back().first;
      sections_.push_back({.first = high});
      return;
    }
    const std::int64_t middle = (low + high) / 2;
    const int middle_start = tracer_.first_access(middle);
    divide(low, low_start, middle, middle_start);
    divide(middle, middle_start, high, high_start);
  }

  // The nth of a sequence that covers a range evenly, however soon it is cut off.
  static std::int64_t spread(int n, std::int64_t range) {
    return static_cast<std::int64_t>(std::fmod(0.5 + 0.6180339887 * n, 1) * static_cast<double>(range));
  }

  // The totals of one block from each of `count` strata. Blocks so far apart say nothing of the cache.
  std::vector<Totals> trace_singles(Run range, std::int64_t count) {
    Reuse unused;
    Section uncounted;
    Tally tally(launch_, instructions_before_, unused);
    const auto stratum = [&](std::int64_t i) { return range.first + (range.end - range.first) * i / count; };
    for (int i = 0; i < count; ++i) {
      tally.trace(tracer_, stratum(i) + spread(i, stratum(i + 1) - stratum(i)), sampling_.resident_blocks, uncounted);
    }
    return tally.totals();
  }

  Traced trace(Section& section, std::int64_t work) {
    const std::int64_t start = tracer_.work(), end = section.first + section.blocks;
    Tally head(launch_, instructions_before_, reuse_), rest(launch_, instructions_before_, reuse_);
    Traced traced{.head = {section.first, section.first}};
    const auto spent = [&] { return tracer_.work() - start; };
    const auto all_fit = [&] { return spent() / section.traced <= work / section.blocks; };
    do {
      head.trace(tracer_, traced.head.end++, sampling_.resident_blocks, section);
    } while (traced.head.end < end &&
             (spent() < work * 3 / 4 || all_fit() || (section.traced < 2 && spent() < 4 * work)));

    // Each run lies in a stratum of its own. Blocks so long that few fit the budget get fewer runs.
    const std::int64_t head_blocks = section.traced, left = end - traced.head.end;
    const std::int64_t affordable = std::min(left, work * head_blocks / spent());
    const std::int64_t runs = std::min<std::int64_t>(kRuns, affordable);
    for (int i = 0; i < runs; ++i) {
      const std::int64_t low = left * i / runs, room = left * (i + 1) / runs - low;
      const std::int64_t length = std::clamp<std::int64_t>(head_blocks / 3 / runs, 1, room);
      const std::int64_t first = traced.head.end + low + spread(i, room - length + 1);
      traced.runs.push_back({first, first + length});
      for (std::int64_t block = first; block < first + length; ++block) {
        rest.trace(tracer_, block, sampling_.resident_blocks, section);
      }
    }
    traced.head_totals = head.totals();
    traced.rest_totals = runs > 0 ? rest.totals() : traced.head_totals;
    std::int64_t sampled = runs > 0 ? section.traced - head_blocks : head_blocks;
    const std::int64_t fewest = std::min(head.fewest_instructions(), rest.fewest_instructions());
    const std::int64_t singles = std::min({std::int64_t{kUnevenBlocks}, left, 16 * work * section.traced / spent()});
    if (4 * fewest < 3 * section.most_instructions && sampled < left && singles > kRuns) {
      traced.rest_totals = trace_singles({traced.head.end, end}, singles);
      sampled = singles;
    }
    for (Totals& each : traced.rest_totals) {
      for (double* figure : {&each.issues, &each.lanes, &each.sectors, &each.guessed})
        *figure *= static_cast<double>(left) / static_cast<double>(sampled);
    }
    return traced;
  }

  // For each step, its misses in these blocks for each lane, or `otherwise` if the sample has none of its touches. It
  // is by lanes because the sectors that a row touches vary with its alignment, and those that it misses do not.
  std::vector<double> miss_rates(std::span<const Run> runs, double lifetime, std::vector<double> otherwise) const {
    std::vector<double> lanes(otherwise.size()), misses(otherwise.size());
    for (const Run& run : runs) {
      for (const Reuse::Touch& touch : reuse_.touches(run.first, run.end)) {
        lanes[touch.step] += touch.lanes;
        misses[touch.step] += Reuse::misses(touch, lifetime);
      }
    }
    for (std::size_t at = 0; at < otherwise.size(); ++at) {
      if (lanes[at] > 0) otherwise[at] = misses[at] / lanes[at];
    }
    return otherwise;
  }

  void add_up(Section& section, const Traced& traced) const {
    const Run head = traced.head;
    const Run warm = head.end - head.first == section.blocks ? head : Run{(head.first + head.end) / 2, head.end};
    const double copies = ratio(static_cast<double>(std::min(sampling_.resident_blocks, section.blocks)),
                                static_cast<double>(warm.end - warm.first));
    const double life = reuse_.lifetime(reuse_.touches(warm.first, warm.end), copies, sampling_.cache_bytes);
    // A step that the sample of sectors lacks touches few of them, however often.
    const std::vector<double> none(launch_.steps.size());
    const std::vector<double> head_rates = miss_rates({&head, 1}, life, none);
    const std::vector<double> rest_rates = miss_rates({&warm, 1}, life, miss_rates(traced.runs, life, none));
    for (std::size_t at = 0; at < launch_.steps.size(); ++at) {
      const Totals &a = traced.head_totals[at], &b = traced.rest_totals[at];
      section.steps.push_back(
          {.issues = a.issues + b.issues,
           .lanes = a.lanes + b.lanes,
           .sectors = a.sectors + b.sectors,
           .guessed = a.guessed + b.guessed,
           .missed = std::min(a.lanes * head_rates[at] + b.lanes * rest_rates[at], a.sectors + b.sectors),
           .region = a.sectors > 0 ? a.region : b.region});
    }
  }

  void add_detail(Section& section, Tracer& tracer, std::int64_t work) const {
    Detail detail(launch_, section.steps);
    const std::int64_t start = tracer.work(), blocks = std::min<std::int64_t>(section.blocks, 64);
    for (int i = 0; i < blocks && tracer.work() - start <= work; ++i) {
      tracer.run_block(section.first + spread(i, section.blocks), detail);
      detail.finish_block();
    }
    section.bytes_in_flight = detail.in_flight.bytes_for_each_block();
    for (std::size_t at = 0; at < section.steps.size(); ++at) {
      if (launch_.steps[at].op != Op::shared) continue;
      const double each = detail.accesses[at] > 0 ? detail.passes[at] / detail.accesses[at] : 1;
      section.steps[at].passes = section.steps[at].issues * each;
    }
  }

  const Launch& launch_;
  const Sampling& sampling_;
  std::vector<Branch> branches_;
  Tracer tracer_;
  std::vector<int> instructions_before_ = {0};
  std::vector<Section> sections_;
  Reuse reuse_;
};

}  // namespace

std::vector<Section> sample(const Launch& launch, const Sampling& sampling) {
  return launch.blocks == 0 ? std::vector<Section>() : Sampler(launch, sampling).run();
}

}  // namespace frit::trace
