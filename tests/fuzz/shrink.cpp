#include <algorithm>
#include <functional>
#include <set>

#include "tests/fuzz/fuzz.h"

namespace frit::fuzz {
namespace {

// Each trial costs a compile.
constexpr int kMaxTrials = 250;

class Shrinker {
 public:
  Shrinker(Case test, const Outcome& outcome) : best_(std::move(test)), outcome_(outcome) {}

  Case shrink() {
    fewer_outputs();
    fewer_statements();
    plainer_arguments();
    smaller_sizes();
    plainer_data();
    return best_;
  }

 private:
  // Keeps the edit if the case still goes wrong in the same way.
  bool attempt(const std::function<void(Case&)>& edit) {
    Case trial = best_;
    edit(trial);
    trial.prune();
    if (trial.statements.empty() || ++trials_ > kMaxTrials) return false;
    const Outcome outcome = run(trial);
    if (outcome.kind != outcome_.kind) return false;
    best_ = std::move(trial);
    return true;
  }

  void fewer_outputs() {
    for (std::size_t i = best_.outputs.size(); i-- > 0;) {
      attempt([&](Case& test) { test.outputs.erase(test.outputs.begin() + i); });
    }
    // The first value that is wrong by itself.
    for (const Statement& statement : std::vector(best_.statements)) {
      if (!statement.updates_input && attempt([&](Case& test) { test.outputs = {{statement.value.name}}; })) return;
    }
  }

  // Drops updates, and turns computed values into inputs.
  void fewer_statements() {
    const std::vector<Statement> statements = best_.statements;
    for (auto statement = statements.rbegin(); statement != statements.rend(); ++statement) {
      const Value& value = statement->value;
      const bool is_output = std::any_of(best_.outputs.begin(), best_.outputs.end(),
                                         [&](const Output& output) { return output.name == value.name; });
      if (is_output || value.approximate || best_.find_value(value.name) == nullptr) continue;
      attempt([&](Case& test) {
        std::erase_if(test.statements, [&](const Statement& other) { return other.text == statement->text; });
        if (statement->updates_input) return;
        const Data data = value.whole_up_to || is_integer(value.type) ? Data::small : Data::ordinary;
        test.inputs.push_back({value.name, value.type, value.shape, data, test.inputs.size()});
      });
    }
  }

  void plainer_arguments() {
    if (best_.open_axes != 0) attempt([](Case& test) { test.open_axes = 0; });
    if (best_.config_seed != 0) attempt([](Case& test) { test.config_seed = 0; });
    if (best_.batch_invariant) attempt([](Case& test) { test.batch_invariant = false; });
    if (best_.arch != "sm_90") attempt([](Case& test) { test.arch = "sm_90"; });
    for (std::size_t i = 0; i < best_.outputs.size(); ++i) {
      if (!best_.outputs[i].alias.empty()) attempt([&](Case& test) { test.outputs[i].alias.clear(); });
      if (best_.outputs[i].type && best_.outputs[i].alias.empty()) {
        attempt([&](Case& test) { test.outputs[i].type.reset(); });
      }
      if (best_.outputs[i].layout != Layout{}) attempt([&](Case& test) { test.outputs[i].layout = {}; });
    }
    for (std::size_t i = 0; i < best_.inputs.size(); ++i) {
      if (best_.inputs[i].layout != Layout{}) attempt([&](Case& test) { test.inputs[i].layout = {}; });
    }
  }

  // Equal sizes change together, which keeps most programs valid.
  bool resize(std::int64_t from, std::int64_t to) {
    return attempt([&](Case& test) {
      for (Input& input : test.inputs) {
        std::replace(input.shape.begin(), input.shape.end(), from, to);
        if (input.limit == from) input.limit = to;
        input.from_start_only = true;
      }
    });
  }

  void smaller_sizes() {
    std::set<std::int64_t> sizes;
    for (const Input& input : best_.inputs) sizes.insert(input.shape.begin(), input.shape.end());
    for (std::int64_t size : sizes) {
      const auto smallest = {1, 2, 3, 8};
      if (std::any_of(smallest.begin(), smallest.end(), [&](int to) { return to < size && resize(size, to); }))
        continue;
      while (size > 8 && resize(size, size / 2)) size /= 2;
    }
  }

  void plainer_data() {
    for (std::size_t i = 0; i < best_.inputs.size(); ++i) {
      const Data data = best_.inputs[i].data;
      if (data != Data::small && data < Data::indices) attempt([&](Case& test) { test.inputs[i].data = Data::small; });
    }
  }

  Case best_;
  const Outcome& outcome_;
  int trials_ = 0;
};

}  // namespace

Case shrink(Case test, const Outcome& outcome) { return Shrinker(std::move(test), outcome).shrink(); }

}  // namespace frit::fuzz
