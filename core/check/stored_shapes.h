#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/check/context.h"
#include "core/load.h"

namespace flowrun {

/// Stands for a local path in what a checkpoint records.
inline const std::string hidden_path = "<path>";

/// Brings a graph in line with the options and params that its models' weights were made with.
class WeightFit {
 public:
  WeightFit(const LoadRequest& request, Literal& document, Report& report)
      : request_(&request), document_(&document), report_(&report) {}

  /// Writes into the document the params that stored models `remember`. What the command line sets
  /// stays. `declared` is the graph as it reads before. Returns whether it set any.
  bool adopt_params(const Graph& declared);

  /// The same for options. One that is just a param changes that param, so that the data follows.
  /// Returns the names of the models that changed.
  std::vector<std::string> adopt_options(const Graph& declared);

  /// Reports where the finished graph contradicts the weights of a model that the flow does not
  /// train, and so cannot bring round.
  void check(const Graph& graph, const GraphFlow& flow) const;

 private:
  struct Stored {
    Literal settings;
    Location where;

    /// Another program's configuration does not tell all, and may need correcting by hand.
    [[nodiscard]] bool is_complete() const { return settings.find("type") != nullptr; }
  };

  /// Null if nothing is known about the model's weights.
  const Stored* look_up(const GraphModel& model, const Graph& declared);
  void check_options(const GraphModel& model, const Stored& stored) const;
  void check_params(const GraphModel& model, const Stored& stored) const;
  void check_hidden_paths(const GraphModel& user) const;
  void report_mismatch(const GraphModel& model, const Stored& stored, const std::string& key,
                       const Literal& theirs, const Literal& ours) const;

  const LoadRequest* request_;
  Literal* document_;
  Report* report_;
  std::map<std::string, Stored> stored_;
  std::map<std::string, Location> hidden_;  ///< Params whose remembered path is not known.
};

}  // namespace flowrun
