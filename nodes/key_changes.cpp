#include "runtime/key_changes.h"

// A checkpoint records every key of its graph. So a release that removes or renames one, or gives
// new runs another value, says so here, and stored runs resume as they were. Add at the end.
namespace flowrun {
namespace {

std::vector<KeyChange> released_key_changes() {
  using enum KeyChange::Kind;
  return {
      {kept, "files", "split_by", R"("name")"},
      {kept, "files", "keep_apart", "false"},
      {kept, "audio_chunks", "split_by", R"("name")"},
      {kept, "audio_chunks", "keep_apart", "false"},
      {kept, "audio_chunks", "max_seconds", "300"},
      {derived, "hifigan", "remember.floor", "train.features/mel/mel.floor"},
      {derived, "asgan_generator", "remember.floor", "train.item/spectrogram/mel.floor"},
      {kept, "files", "segments", "false"},
      {kept, "audio_chunks", "segments", "false"},
      {added, "files", "item_seconds", "0"},
      {retired, "adam", "lr.cosine_from", R"("warmup")"},
      {retired, "adamw", "lr.cosine_from", R"("warmup")"},
      {retired, "histogram_kl", "per_bin", "false"},
      {retired, "nearest_frames", "count", R"("exact")"},
      {retired, "resample", "engine", R"("auto")"},
      {retired, "load_audio", "engine", R"("auto")"},
      {retired, "audio_pieces", "engine", R"("auto")"},
      {renamed, "deep_privacy2_generator", "legacy", "activated_skips"},
      {renamed, "export_encodec", "", "export_model"},
  };
}

const RegisterKeyChanges registered_key_changes(released_key_changes);

}  // namespace
}  // namespace flowrun
