#include <fmt/format.h>
#include <gmock/gmock.h>

#include "runtime/random.h"
#include "tests/support/run_graph.h"

namespace flowrun::test {
namespace {

/// Writes a valid training graph with random wiring, conditions, draws and optimizers.
class GraphWriter {
 public:
  explicit GraphWriter(std::uint64_t seed) : random_(seed) {}

  std::string write() {
    // Wide enough that LibTorch splits its sums among threads.
    constexpr int width = 40'000;
    text_ = fmt::format("[params]\nseed = {}\n[state]\ns = 0.5\n[flow.train]\nsteps = 7\n",
                        random_.below(1000));
    for (const char* name : {"a", "b"}) {
      text_ += fmt::format(
          "[model.{0}]\ntype = 'scale'\nwidth = {1}\n"
          "[optimizer.{0}]\ntype = '{2}'\nmodels = ['{0}']\nlr = 0.01\naccumulate = {3}\n",
          name, width, pick({"adam", "adamw"}), 1 + random_.below(3));
    }
    text_ += fmt::format("[train.item]\ntype = 'numbers'\nsize = {}\n", 4 + random_.below(9));
    add("expr", fmt::format("in = 'item / 9 + normal([{}])'", width));
    for (auto count = random_.below(5); count > 0; --count) add_arithmetic();
    text_ += fmt::format("[train.data]\ntype = 'batch'\nin.x = '{}'\nsize = {}\nlast = '{}'\n",
                         values_.back(), 1 + random_.below(4), pick({"keep", "drop", "fill"}));
    values_ = {"data.x"};
    write_step();
    return text_;
  }

 private:
  std::string pick(const std::vector<std::string>& choices) {
    return choices[random_.below(std::ssize(choices))];
  }

  void add(const std::string& type, const std::string& keys) {
    values_.push_back(fmt::format("n{}", count_++));
    text_ += fmt::format("[train.{}]\ntype = '{}'\n{}\n", values_.back(), type, keys);
  }

  std::string condition() {
    return pick({"", "", "when = 'random() < 0.6'\n", "every = 2\n", "when = 'epoch % 2 == 0'\n"});
  }

  void add_arithmetic() {
    const std::string last = values_.back();
    const std::string other = pick(values_);
    const std::string form =
        pick({"tanh({0} + {1})", "{0} - mean({1})", "{0} * uniform(0.5, 1) + {1}",
              "{0} + 0.1 * normal_like({1})", "{0} / (1 + rms({1}))"});
    add("expr", fmt::format("in = '{}'\n{}otherwise = '{}'",
                            fmt::format(fmt::runtime(form), last, other), condition(), last));
  }

  void write_step() {
    for (const char* model : {"a", "b", "a", "b"}) {
      add("forward", fmt::format("model = '{}'\nin.x = '{} * state.s'", model, values_.back()));
      for (auto count = random_.below(3); count > 0; --count) add_arithmetic();
    }
    for (const char* name : {"a", "b"}) {
      text_ += fmt::format(
          "[train.{0}_backward]\ntype = 'backward'\noptimizer = '{0}'\nin = 'mean({1} ** 2) + "
          "mean({2})'\n{3}",
          name, values_.back(), pick(values_), condition());
    }
    for (const char* name : {"a", "b"}) {
      text_ += fmt::format("[train.{0}_update]\ntype = 'update'\nin = '{0}_backward'\n{1}", name,
                           condition());
    }
    text_ += fmt::format("[train.keep]\ntype = 'set'\nin.s = 'sigmoid(mean({}))'\n{}",
                         pick(values_), condition());
  }

  Random random_;
  std::string text_;
  std::vector<std::string> values_;
  int count_ = 0;
};

TEST(RandomGraphs, GiveTheSameBitsSeriallyInParallelAndResumed) {
  for (std::int64_t seed = 0; seed < 25; ++seed) {
    const std::string graph = GraphWriter(seed).write();
    SCOPED_TRACE(graph);
    TempFolder folder;
    const auto run = [&](const std::string& name, RunSettings settings) {
      settings.out = folder / name;
      settings.threads = 2;
      const Outcome outcome = run_graph_text(folder, graph, {.settings = settings});
      EXPECT_EQ(outcome.status, 0);
      EXPECT_EQ(outcome.err, "");
      return latest_checkpoint_files(folder / name);
    };
    const auto serial = run("serial", {.serial = true});
    EXPECT_EQ(run("parallel", {.data_threads = 4}), serial);
    EXPECT_NE(run("resumed", {.stop_at = 1 + (seed % 6)}), serial);
    EXPECT_EQ(run("resumed", {}), serial);
  }
}

}  // namespace
}  // namespace flowrun::test
