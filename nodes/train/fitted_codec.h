#pragma once

#include <map>
#include <string>

#include "runtime/codec.h"
#include "runtime/model.h"

namespace flowrun {

/// Gives a codec that meets only the least of the contract the rest of it: audio of any length,
/// results at its rate and as long as they should be, a commitment loss and the codes' usage.
class FittedCodec : public Model {
 public:
  FittedCodec(Model& codec, const CodecFacts& facts) : codec_(&codec), facts_(facts) {}

  [[nodiscard]] PaddingUse padding_use(const MethodCall& call) const override {
    return codec_->padding_use(call);
  }
  void call(MethodCall& call) override;

  /// `decoded` as the next part of a file of `length` samples, of which `done` have been given.
  [[nodiscard]] Value cut_to_length(const Value& decoded, std::int64_t length, std::int64_t done,
                                    bool ends) const;

 private:
  /// The model's outputs by name, for `audio` in place of the call's if that is defined.
  std::map<std::string, Value> results_of(MethodCall& call, const Tensor& audio) const;
  [[nodiscard]] Tensor in_whole_hops(const Tensor& audio) const;
  [[nodiscard]] Value as_audio(const Value& result) const;
  std::map<std::string, Value> forward(MethodCall& call) const;
  std::map<std::string, Value> encode(MethodCall& call) const;

  Model* codec_;
  CodecFacts facts_;
};

}  // namespace flowrun
