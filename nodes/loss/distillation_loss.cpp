#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>

#include "core/diagnostic.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

/// For each of `frames` frames, the mean of the valid ones in a window twice as long that is
/// centred on it.
Tensor pooled_to(const Value& teacher, std::int64_t frames) {
  const Tensor features = teacher.tensor().detach().to(at::kFloat);
  const double ratio = static_cast<double>(features.size(1)) / static_cast<double>(frames);
  const auto centres = [&](std::int64_t count) {
    return at::arange(count, features.options()) + 0.5;
  };
  Tensor weights = ((centres(frames) * ratio).unsqueeze(1) - centres(features.size(1))).abs() <
                   std::max(ratio, 0.51);
  weights = weights.to(at::kFloat).expand({features.size(0), -1, -1});
  if (teacher.padded()) weights = weights * teacher.lengths().mask(features).transpose(1, 2);
  return weights.bmm(features) / weights.sum(2, /*keepdim=*/true).clamp_min(1);
}

class DistillationLossNode : public Node {
 public:
  static NodeSpec spec() {
    return {.type = "distillation_loss",
            .help =
                "One minus the cosine between a student's frames and a teacher's, which are first "
                "averaged to the student's frame rate",
            .inputs = {{"student", "[batch, frames, width]"},
                       {.name = "teacher",
                        .help = "[batch, any frames, width], for the same stretch of time",
                        .gradient = Gradient::stops}},
            .outputs = batch_means({{"loss", "One number; padding does not count"}}),
            .placement = Placement::step};
  }

  void run(Call& call) override {
    const Value& student = call.in("student");
    const Value& teacher = call.in("teacher");
    const Tensor own = student.tensor().to(at::kFloat);
    if (own.dim() != 3 || teacher.tensor().dim() != 3 || own.size(2) != teacher.tensor().size(2)) {
      throw InputError(
          fmt::format("'student' is {}, and 'teacher' is {}, but both must be [batch, frames, "
                      "width] of one width; project the student to the teacher's",
                      student.describe(), teacher.describe()));
    }
    const Tensor cosines = at::cosine_similarity(own, pooled_to(teacher, own.size(1)), 2);
    call.out("loss", student.lengths().mean(1 - cosines.unsqueeze(2)));
  }
};

const Register<DistillationLossNode> distillation_loss_type;

}  // namespace
}  // namespace flowrun
