#include <ATen/ATen.h>

#include "nodes/layers/full_precision.h"
#include "runtime/batch_share.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class InfoNceNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "info_nce",
            .help =
                "The contrastive loss: each query should be nearer, by cosine, to its own key than "
                "to those of all "
                "other items, on all ranks.",
            .inputs = {{"query", "[batch, features]"},
                       {.name = "key",
                        .help = "It has the shape of `query`, and gets no gradient",
                        .gradient = Gradient::stops},
                       {.name = "temperature",
                        .help = "Divides the cosines",
                        .gradient = Gradient::stops}},
            .outputs = per_item({{"loss", "[batch]"}}),
            .placement = Placement::step,
            .effects = {Effect::couples_items}};
  }

  void run(Call& call) override {
    const Tensor query = call.in("query").tensor();
    const Tensor key = call.in("key").tensor().detach();
    const double temperature = call.in("temperature").number();
    if (query.dim() != 2 || key.sizes() != query.sizes())
      throw InputError("`query` and `key` must have one shape, [batch, features]");
    if (!(temperature > 0)) throw InputError("the temperature must be above 0");
    const FullPrecision full_precision;
    const auto unit = [](const Tensor& rows) {
      return rows / at::linalg_vector_norm(rows, 2, {1}, /*keepdim=*/true).clamp_min(1e-12);
    };
    const Tensor queries = unit(query) / temperature;
    const Tensor keys = unit(key);
    const Tensor all_keys = call.share().all_gather(keys, 0);
    call.out("loss", precise_linear(queries, all_keys).logsumexp(1) - (queries * keys).sum(1));
  }
};

const Register<InfoNceNode> info_nce_type;

}  // namespace
}  // namespace flowrun
