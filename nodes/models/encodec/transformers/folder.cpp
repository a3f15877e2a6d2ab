#include <ATen/ATen.h>
#include <fmt/format.h>

#include "core/read/table.h"
#include "nodes/models/codec_folder.h"
#include "nodes/models/encodec/settings.h"
#include "nodes/models/encodec/transformers/config.h"
#include "runtime/files.h"
#include "runtime/safetensors.h"
#include "runtime/weight_format.h"

// A folder that transformers' EncodecModel saves and loads.
namespace flowrun::transformers {
namespace {

namespace fs = std::filesystem;

/// The numbers of the decoder's transposed convolutions. Each follows an ELU, and residual units
/// follow it.
bool is_transposed(const std::string& name, std::int64_t ratios, std::int64_t residual_layers) {
  for (std::int64_t level = 0; level < ratios; ++level) {
    if (name.starts_with(fmt::format("decoder.layers.{}.", 3 + (level * (2 + residual_layers)))))
      return true;
  }
  return false;
}

std::string our_name(std::string name, bool transposed) {
  const std::string wrapper = transposed ? ".convtr" : ".conv";
  if (name.starts_with("quantizer.")) {
    rename_part(name, ".layers.", ".vq.layers.");
    rename_part(name, ".codebook.", "._codebook.");
    return name;
  }
  rename_part(name, ".layers.", ".model.");
  rename_weight_norm(name);
  rename_part(name, ".conv.", wrapper + wrapper + ".");
  rename_part(name, ".norm.", wrapper + ".norm.");
  return name;
}

/// The spelling of weight norm is that of the released weights, which every version loads.
std::string their_name(std::string name) {
  rename_part(name, ".vq.layers.", ".layers.");
  rename_part(name, "._codebook.", ".codebook.");
  rename_part(name, ".model.", ".layers.");
  for (const std::string wrapper : {".conv", ".convtr"}) {
    rename_part(name, wrapper + wrapper + ".", ".conv.");
    rename_part(name, wrapper + ".norm.", ".norm.");
  }
  return name;
}

/// With all zeros it yields zeros, and the skip connection around it makes that the identity.
void add_idle_lstms(const SeanetSettings& seanet, TensorMap& tensors) {
  const auto levels = std::ssize(seanet.ratios);
  const std::int64_t width = seanet.filters << levels;
  for (const std::string& layer :
       {fmt::format("encoder.layers.{}", 1 + (levels * (2 + seanet.residual_layers))),
        std::string("decoder.layers.1")}) {
    for (const char* side : {"ih", "hh"}) {
      tensors[fmt::format("{}.lstm.weight_{}_l0", layer, side)] = at::zeros({4 * width, width});
      tensors[fmt::format("{}.lstm.bias_{}_l0", layer, side)] = at::zeros({4 * width});
    }
  }
}

std::int64_t integer_or(const Literal& options, const char* name, std::int64_t otherwise) {
  const Literal* value = options.find(name);
  return value != nullptr && value->is<std::int64_t>() ? value->as<std::int64_t>() : otherwise;
}

/// Whether its config.json is an EncodecModel's, or too damaged to tell.
bool is_encodec_folder(const fs::path& folder) {
  return is_regular_file(folder / config_name) &&
         is_encodec_config(read_file(folder / config_name));
}

Literal read_options(const fs::path& folder) {
  return naming_folder(folder, [&] {
    Literal options = read_config(read_file(folder / config_name));
    // Their number from the bandwidths depends on the version of transformers.
    std::int64_t codebooks = 0;
    for (const fs::path& file : weight_files(folder)) {
      for (const std::string& name : safetensors_names(file))
        codebooks += name.ends_with(".codebook.embed") ? 1 : 0;
    }
    if (codebooks == 0) throw InputError("its weights hold no codebook");
    slot(options, "codebooks") = codebooks;
    return options;
  });
}

TensorMap read_tensors(const fs::path& folder) {
  return naming_folder(folder, [&] {
    const Literal options = read_config(read_file(folder / config_name));
    const Literal* ratios = options.find("ratios");
    const std::int64_t levels = ratios != nullptr ? std::ssize(one_or_many(*ratios)) : 4;
    const std::int64_t residual_layers = integer_or(options, "residual_layers", 1);
    TensorMap ours;
    for (const fs::path& file : weight_files(folder)) {
      for (const auto& [name, tensor] : read_safetensors(file))
        ours[our_name(name, is_transposed(name, levels, residual_layers))] = tensor;
    }
    return ours;
  });
}

void write_folder(const fs::path& folder, const Options& options, const TensorMap& tensors) {
  const SeanetSettings seanet = EncodecSettings(options).seanet;
  TensorMap theirs;
  for (const auto& [our, tensor] : tensors) {
    const std::string name = their_name(our);
    if (seanet.norm != SeanetSettings::Norm::none || !name.ends_with(".conv.weight")) {
      theirs[name] = tensor;
      continue;
    }
    theirs[name + "_g"] = at::norm_except_dim(tensor, 2, 0);
    theirs[name + "_v"] = tensor;
  }
  if (seanet.lstm_layers == 0) add_idle_lstms(seanet, theirs);
  stream_to_file(folder / weights_name,
                 [&](const ByteSink& sink) { encode_safetensors(theirs, sink); });
  write_file(folder / config_name, write_config(options));
  write_file(folder / "preprocessor_config.json", write_preprocessor_config(options));
}

void expect_their_kind(const Options& options) {
  if (!options.flag("quantize"))
    throw InputError("the model has no codes, and transformers' EncodecModel needs codebooks");
  if (options.text("networks") != "seanet")
    throw InputError("transformers has no mel networks; export with format=onnx");
}

const RegisterWeightFormat encodec_folder([] {
  return WeightFormat{"encodec", is_encodec_folder, read_options, read_tensors};
});
const RegisterExporter encodec_exporter([] {
  return codec_exporter("encodec", write_folder, expect_their_kind);
});

}  // namespace
}  // namespace flowrun::transformers
