#include "runtime/node.h"

#include "core/text.h"
#include "runtime/errors.h"
#include "runtime/exec/frame.h"
#include "runtime/exec/session.h"

namespace flowrun {

std::int64_t Call::step() const { return frame_->step(); }

bool Call::training() const { return frame_->pass().training; }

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

void Call::write(std::function<void()> write) const {
  if (frame_->session().mode() != Session::Mode::real) return;
  if (frame_->item) {
    write();
    return;
  }
  if (!frame_->session().writes()) return;
  const GraphFlow& flow = *frame_->pass().flow;
  const GraphNode& node = flow.nodes[frame_->node];
  frame_->session().in_background(flow.name, node.name, [&flow, &node, write = std::move(write)] {
    try {
      write();
    } catch (const std::exception& error) {
      throw NodeError(describe_node(flow, node) + " failed to write: " + plain_message(error),
                      exit_status_of(error) == 2);
    }
  });
}

void Call::will_change(const Tensor& tensor) const {
  if (training()) frame_->session().undo().remember(tensor, frame_->node, /*lasting=*/false);
}

}  // namespace flowrun
