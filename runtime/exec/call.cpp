#include "core/text.h"
#include "runtime/errors.h"
#include "runtime/exec/built_flow.h"
#include "runtime/exec/evaluate.h"
#include "runtime/exec/frame.h"
#include "runtime/exec/non_finite.h"
#include "runtime/exec/session.h"
#include "runtime/node.h"

namespace flowrun {

std::int64_t Call::step() const { return frame_->step(); }

bool Call::training() const { return frame_->pass().training; }

bool Call::evaluating() const { return frame_->pass().evaluation; }

Model& Call::model(const std::string& name) const { return frame_->model(name); }

Value Call::evaluate(const Expr& expr, const Random& stream) const {
  return flowrun::evaluate(expr, *frame_, stream);
}

bool Call::in_data_lane() const { return frame_->item.has_value(); }

const std::vector<std::string>& Call::sources() const { return frame_->sources; }

std::vector<std::string> Call::source_names() const {
  const Source* source = frame_->session().flow(frame_->pass().flow->name).source();
  std::vector<std::string> names;
  for (const std::string& path : sources()) names.push_back(source->name_of(path));
  return names;
}

const Piece& Call::piece() const { return frame_->piece; }

std::int64_t Call::skipped_items() const { return frame_->skipped_items(); }

const BatchShare& Call::batch_share() const { return frame_->share; }

Ranks& Call::ranks() const { return frame_->session().ranks(); }

Item& Call::item() const {
  if (!frame_->item) throw std::logic_error("it asked for an item outside the data lane");
  return *frame_->item;
}

void Call::warn(const std::string& message) const {
  if (frame_->item) {
    frame_->warnings.push_back(printable(frame_->item->source) + ": " + message);
  } else {
    frame_->session().warn(message);
  }
}

bool Call::writes() const {
  const Session& session = frame_->session();
  return session.writes() ||
         (frame_->pass().ranks_work_apart && session.mode() == Session::Mode::real);
}

void Call::wait_for_write(std::int64_t number) const {
  frame_->session().background().wait_for(number);
}

std::int64_t Call::write(std::function<void()> write) const {
  if (in_data_lane() && frame_->session().mode() == Session::Mode::real) write();
  if (in_data_lane() || !writes()) return 0;
  const GraphFlow& flow = *frame_->pass().flow;
  const GraphNode& node = flow.nodes[frame_->node];
  return frame_->session().in_background(
      flow.name, node.name, [&flow, &node, write = std::move(write)] {
        try {
          write();
        } catch (const std::exception& error) {
          throw NodeError(describe_node(flow, node) + " failed to write: " + plain_message(error),
                          exit_status_of(error) == 2);
        }
      });
}

void Call::will_change(const Tensor& tensor, bool lasting) const {
  if (training()) frame_->session().undo().remember({tensor}, frame_->node, lasting);
}

void Call::will_change(const Model& model) const {
  if (!training()) return;
  for (const auto role : {ModelTensor::Role::buffer, ModelTensor::Role::lasting_buffer}) {
    std::vector<Tensor> buffers;
    for (const ModelTensor& entry : model.tensors()) {
      if (entry.role == role) buffers.push_back(entry.tensor);
    }
    frame_->session().undo().remember(buffers, frame_->node,
                                      role == ModelTensor::Role::lasting_buffer);
  }
}

bool Call::set_state(const std::string& name, const Value& value) const {
  return frame_->session().state().set(name, value);
}

bool Call::collect_gradients(Optimizer& optimizer) const {
  if (!flowrun::collect_gradients(optimizer, *frame_, /*for_update=*/true)) return false;
  Session& session = frame_->session();
  session.undo().keep(frame_->pass().flow->nodes[frame_->node].tape_nodes);
  // Accumulation is a schedule too.
  return optimizer.ready() || session.rehearsing();
}

Frame& frame_of(const Call& call) { return *call.frame_; }

}  // namespace flowrun
