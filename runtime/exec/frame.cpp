#include "runtime/exec/frame.h"

#include "runtime/exec/inspector.h"
#include "runtime/exec/session.h"

namespace flowrun {

Frame::Frame(const Pass& pass, std::int64_t step)
    : pass_(&pass), step_(step), nodes_(pass.flow->nodes.size()) {}

Model& Frame::model(const std::string& name) const {
  const auto alias = pass_->aliases.find(name);
  return session().model(alias == pass_->aliases.end() ? name : alias->second);
}

const Value& Frame::value(int node, int port) const {
  static const Value nothing;
  const std::vector<Value>& yielded = values(node);
  if (port >= std::ssize(yielded)) return nothing;
  sums.complete_for(yielded[port]);
  return yielded[port];
}

void Frame::set(int node, std::vector<Value> values, bool ran) {
  nodes_[node] = {std::move(values), ran};
  if (Inspector* inspector = session().inspector()) inspector->after_yield(*this, node);
}

}  // namespace flowrun
