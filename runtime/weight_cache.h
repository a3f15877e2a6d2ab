#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "runtime/model.h"

namespace flowrun {

/// Keeps what layers derive from weights that do not change, such as normalized or packed copies,
/// from one call of a model to the next.
class WeightCache {
 public:
  explicit WeightCache(const Model& model);

  /// While it lives, `derived_from` uses the cache on this thread.
  class Use {
   public:
    explicit Use(WeightCache& cache);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();
  };

 private:
  friend Tensor derived_from(const Tensor& weight, const std::string& form,
                             const std::function<Tensor()>& make);

  [[nodiscard]] std::int64_t model_version() const;

  const Model* model_;
  std::int64_t version_ = -1;
  std::set<const void*> constants_;
  std::map<std::pair<const void*, std::string>, Tensor> derived_;
};

/// The result of `make`. It is made only once for each `form` if a cache is in use, no tape is
/// recorded, and `weight` is a tensor of that cache's model or an earlier such result.
Tensor derived_from(const Tensor& weight, const std::string& form,
                    const std::function<Tensor()>& make);

}  // namespace flowrun
