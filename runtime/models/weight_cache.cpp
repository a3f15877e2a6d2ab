#include "runtime/weight_cache.h"

#include <ATen/core/grad_mode.h>

namespace flowrun {
namespace {

thread_local WeightCache* cache_in_use = nullptr;

}  // namespace

WeightCache::WeightCache(const Model& model) : model_(&model) {}

std::int64_t WeightCache::model_version() const {
  std::int64_t sum = 0;
  for (const ModelTensor& entry : model_->tensors()) sum += entry.tensor._version();
  return sum;
}

WeightCache::Use::Use(WeightCache& cache) {
  if (const std::int64_t version = cache.model_version(); version != cache.version_) {
    cache.version_ = version;
    cache.derived_.clear();
    cache.constants_.clear();
    for (const ModelTensor& entry : cache.model_->tensors())
      cache.constants_.insert(entry.tensor.unsafeGetTensorImpl());
  }
  if (!at::GradMode::is_enabled()) cache_in_use = &cache;
}

WeightCache::Use::~Use() { cache_in_use = nullptr; }

Tensor derived_from(const Tensor& weight, const std::string& form,
                    const std::function<Tensor()>& make) {
  WeightCache* const cache = cache_in_use;
  if (cache == nullptr || !cache->constants_.contains(weight.unsafeGetTensorImpl())) return make();
  Tensor& result = cache->derived_[{weight.unsafeGetTensorImpl(), form}];
  if (!result.defined()) {
    result = make();
    cache->constants_.insert(result.unsafeGetTensorImpl());
  }
  return result;
}

}  // namespace flowrun
