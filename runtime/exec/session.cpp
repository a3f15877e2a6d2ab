#include "runtime/exec/session.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "runtime/dashboard/dashboard.h"
#include "runtime/errors.h"
#include "runtime/exec/built_flow.h"
#include "runtime/exec/flow_run.h"
#include "runtime/host/cores.h"
#include "runtime/host/device.h"
#include "runtime/model_parts.h"
#include "runtime/models/model_tree.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

void leave_out_frozen(OptimizerSetup& setup) {
  const Options& options = setup.declared.options;
  if (!options.has("frozen")) return;
  const Location& where = options.literal("frozen").where;
  for (const std::string& part : options.texts("frozen")) {
    expect_part(part, where, setup.parameters);
    std::erase_if(setup.parameters, [&](const auto& one) { return lies_in_part(one.name, part); });
    if (setup.parameters.empty())
      throw InputError(where.str() + ": frozen leaves the optimizer nothing to train");
  }
}

/// This rank's share of the cores that it may use.
int own_cores(Ranks& ranks) {
  if (!ranks.grouped()) return usable_cores();
  const nlohmann::json own = name_of_cores();
  return std::max<int>(
      1, usable_cores() / static_cast<int>(std::ranges::count(ranks.all_gather(own), own)));
}

bool used_in_fp16(const Graph& graph, std::int64_t optimizer) {
  return std::ranges::any_of(graph.flows, [&](const GraphFlow& flow) {
    return flow.precision == Precision::fp16 &&
           std::ranges::count(flow.nodes, optimizer, &GraphNode::optimizer) > 0;
  });
}

}  // namespace

Session::Session(const Graph& graph, RunSettings settings, at::Device device, Ranks& ranks,
                 RunContext context)
    : graph_(&graph),
      settings_(std::move(settings)),
      device_(device),
      ranks_(&ranks),
      threads_(settings_.threads, settings_.data_threads, own_cores(ranks)),
      console_(/*muted=*/!ranks.is_root()),
      state_(graph.state),
      frozen_models_(std::move(context.frozen_models)),
      lineage_(std::move(context.lineage)),
      provenance_(graph, *this,
                  {frozen_models_, std::move(context.spare_models), settings_.accept_changes}),
      results_(context.command, settings_.overwrite),
      dashboard_(std::make_unique<Dashboard>(
          graph, Dashboard::Host{.post =
                                     [this](const std::string& flow, std::function<void()> job) {
                                       in_background(flow, "(report)", std::move(job));
                                     },
                                 .wait = [this] { background_.wait_for_all(); },
                                 .warn = [this](const std::string& message) { warn(message); }})),
      background_(settings_.serial) {
  build_models();
  build_optimizers();
}

Session::~Session() = default;

void Session::build_models() {
  for (const GraphModel& declared : graph_->models) {
    auto model = build_model(declared, graph_->seed);
    try {
      for (const ModelTensor& entry : model->tensors()) {
        // Only an optimizer turns this back on, so frozen models and averages cost no tape.
        entry.tensor.requires_grad_(false);
        if (entry.tensor.device() != device_) entry.tensor.set_data(entry.tensor.to(device_));
      }
      models_.emplace(declared.name, std::move(model));
    } catch (const std::exception& error) {
      throw InputError(fmt::format("{}: model '{}': {}", declared.where.str(), declared.name,
                                   plain_message(error)));
    }
  }
}

void Session::build_optimizers() {
  for (const GraphOptimizer& declared : graph_->optimizers) {
    OptimizerSetup setup{declared, {}, used_in_fp16(*graph_, std::ssize(optimizers_))};
    for (const std::string& name : declared.options.texts("models")) {
      for (const ModelTensor& entry : model(name).tensors()) {
        if (entry.role != ModelTensor::Role::parameter) continue;
        setup.parameters.push_back({name + "." + entry.name, entry.tensor});
      }
    }
    leave_out_frozen(setup);
    for (const auto& parameter : setup.parameters) parameter.tensor.requires_grad_(true);
    optimizers_.push_back(Registry::instance().optimizers.at(declared.spec->type)(setup));
  }
}

BuiltFlow& Session::flow(const std::string& name) {
  if (!flows_.contains(name)) {
    flows_.emplace(name, std::make_unique<BuiltFlow>(*graph_->find_flow(name), *this));
  }
  return *flows_.at(name);
}

NodeSetup Session::setup_for(const GraphFlow& flow, const GraphNode& node, const Random& random) {
  return {.node = node,
          .options = node.options,
          .flow = flow,
          .graph = *graph_,
          .device = device_,
          .random = random,
          .models = *this,
          .reporter = *this,
          .files = *this,
          .checkpoints = *this,
          .flows = *this,
          .lineage = lineage_};
}

void Session::prefetch(const std::string& name, const ModelAliases& aliases) {
  if (next_evaluations_.contains({name, aliases})) return;
  auto run = std::make_unique<FlowRun>(*this, flow(name), aliases);
  run->begin_batches();
  next_evaluations_.emplace(std::pair(name, aliases), std::move(run));
}

std::vector<NamedValue> Session::evaluate(const std::string& name, const ModelAliases& aliases) {
  const WithoutTuning shapes_vary;
  prefetch(name, aliases);
  return next_evaluations_.extract({name, aliases}).mapped()->run_through();
}

void Session::retain(Reason reason, std::int64_t count) {
  (reason == Reason::interval ? checkpoint_request_.keep : checkpoint_request_.keep_best) = count;
}

void Session::request_save(Reason reason) {
  if (rehearsing()) return;
  (reason == Reason::interval ? checkpoint_request_.due : checkpoint_request_.best) = true;
}

void Session::say(const std::string& line) {
  if (!rehearsing()) console_.say(line);
}

bool Session::shows() const { return dashboard_->is_open(); }

void Session::show(std::int64_t step, const std::string& tag,
                   const std::function<Summary::Content()>& make) {
  dashboard_->show(step, tag, make);
}

void Session::note_output(const std::filesystem::path& path) {
  if (rehearsing()) return;
  const std::scoped_lock lock(outputs_mutex_);
  outputs_[path.parent_path()] = path;
}

std::vector<std::filesystem::path> Session::outputs() const {
  const std::scoped_lock lock(outputs_mutex_);
  std::vector<std::filesystem::path> paths;
  for (const auto& [parent, path] : outputs_) paths.push_back(path);
  return paths;
}

void Session::log(const std::string& name, double value) {
  if (rehearsing() || !std::isfinite(value)) return;
  const auto logged = std::ranges::find(metrics_, name, &Metrics::value_type::first);
  if (logged == metrics_.end()) {
    metrics_.emplace_back(name, value);
  } else {
    logged->second = value;
  }
}

std::int64_t Session::in_background(const std::string& flow, const std::string& node,
                                    std::function<void()> job) {
  Account* account = &profile_.account(flow, node, Lane::background);
  return background_.post(
      [this, account, job = std::move(job), posted = now(), step = run_step_ - 1] {
        profile_.add_queueing(*account, posted);
        const Working working(profile_, *account, step);
        job();
      });
}

void Session::warn(const std::string& message) {
  if (!rehearsing() && warned_.insert(message).second) console_.warn(message);
}

}  // namespace flowrun
