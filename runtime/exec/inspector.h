#pragma once

#include <set>
#include <string>
#include <vector>

#include "runtime/exec/frame.h"
#include "runtime/exec/inspection_target.h"

namespace flowrun {

/// Notes what the targets of --inspect yield while it is its session's inspector. The run must be
/// serial.
class Inspector {
 public:
  /// Throws InputError for a name that stands for nothing.
  Inspector(Session& session, const GraphFlow& flow);
  Inspector(const Inspector&) = delete;
  Inspector& operator=(const Inspector&) = delete;
  ~Inspector();

  /// Notes the models' tensors as they are now, and from now on the outputs.
  void begin();

  void before_call(const Frame& frame, const GraphNode& node);
  void after_yield(const Frame& frame, int index);

  /// In the order in which they came.
  [[nodiscard]] std::string text() const;
  /// Empty unless they are to be saved.
  [[nodiscard]] TensorMap tensors() const;
  /// The targets that have yielded nothing.
  [[nodiscard]] std::vector<std::string> unseen() const;

 private:
  struct Sighting {
    std::string name;
    std::int64_t step = 0;  ///< Of the flow in which it was seen.
    std::string text = {};
    TensorMap tensors = {};
  };

  bool is_wanted(InspectionTarget::Kind kind, const std::string& owner, const std::string& place,
                 const std::string& port = {});
  /// A later value of the same step replaces it, as a loop's next round does, if it `may_change`.
  void note(const std::string& name, const Value& value, std::int64_t step,
            const std::string& remark = {}, bool may_change = true);
  void describe(const std::string& name, const Value& value, const std::string& remark,
                Sighting& sighting) const;
  [[nodiscard]] std::string name_of(const Frame& frame, const GraphNode& node) const;

  Session* session_;
  const GraphFlow* flow_;
  std::vector<InspectionTarget> targets_;
  std::set<std::string> seen_;
  std::vector<Sighting> sightings_;
  std::string caller_;  ///< The node that is calling a model; empty if none is.
  std::int64_t caller_step_ = 0;
};

}  // namespace flowrun
