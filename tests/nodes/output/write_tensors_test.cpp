#include <ATen/ATen.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "nodes/io/npy.h"
#include "runtime/files.h"
#include "runtime/safetensors.h"
#include "tests/support/audio_files.h"
#include "tests/support/direct_calls.h"
#include "tests/support/run_graph.h"

namespace flowrun::test {
namespace {

using testing::HasSubstr;

/// As numpy.save writes a header of 128 bytes.
std::string numpy_header(const std::string& fields) {
  return std::string("\x93NUMPY\x01\x00\x76\x00", 10) + fmt::format("{:<117}\n", fields);
}

TEST(Npy, HeadersAreNumpysOwn) {
  EXPECT_EQ(npy_header(at::kFloat, {2, 3}, false),
            numpy_header("{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }"));
  EXPECT_EQ(npy_header(at::kShort, {5}, true),
            numpy_header("{'descr': '<i2', 'fortran_order': True, 'shape': (5,), }"));
  EXPECT_EQ(npy_header(at::kBool, {}, false),
            numpy_header("{'descr': '|b1', 'fortran_order': False, 'shape': (), }"));
  EXPECT_INPUT_ERROR(npy_header(at::kBFloat16, {1}, false), "cannot hold the type BFloat16");
}

TEST(Npy, AHeaderKeepsItsLengthAsTheSlowestAxisGrows) {
  for (std::vector<std::int64_t> shape = {0}; shape.size() < 40; shape.insert(shape.begin(), 1)) {
    std::vector<std::int64_t> grown = shape;
    grown.back() = std::numeric_limits<std::int64_t>::max();
    const std::size_t length = npy_header(at::kLong, shape, true).size();
    EXPECT_EQ(length % 64, 0);
    EXPECT_EQ(npy_header(at::kLong, grown, true).size(), length);
  }
}

TEST(Npy, ElementsComeInCOrderWhateverTheStrides) {
  const Tensor bytes = at::arange('a', 'g', at::kByte).view({2, 3});
  EXPECT_EQ(encode_npy(bytes.t()), npy_header(at::kByte, {3, 2}, false) + "adbecf");
  EXPECT_EQ(encode_npy(bytes.to(at::kBFloat16)), encode_npy(bytes.to(at::kFloat)));
  EXPECT_EQ(encode_npy(at::zeros({0, 2})), npy_header(at::kFloat, {0, 2}, false));
}

class WriteTensors : public testing::Test {
 protected:
  WriteTensors() {
    write_sound(folder / "data/a/short.wav", short_sound, 8000);
    write_sound(folder / "data/long.wav", long_sound, 8000);
  }

  Outcome run(std::vector<std::string> overrides) {
    overrides.push_back("f.files.path=" + (folder / "data").string());
    overrides.push_back("f.write.folder=" + (folder / "out").string());
    return run_graph_text(folder, R"toml(
      [flow.f]
      [f]
      files = { type = "files", shuffle = false }
      load = { type = "load_audio", in = "files" }
      data = { type = "batch", in = { audio = "load", name = "files.name" }, size = 2 }
      write = { type = "write_tensors", in = { name = "data.name", audio = "data.audio" } }
      )toml",
                          {.overrides = std::move(overrides)});
  }

  TempFolder folder;
  Tensor short_sound = test_tones(1, 50, 8000);
  Tensor long_sound = test_tones(1, 80, 8000);
};

TEST_F(WriteTensors, SplitsABatchIntoTheInputsTreeWithoutPadding) {
  const Outcome outcome = run({});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(read_file(folder / "out/a/short.npy"), encode_npy(short_sound));
  EXPECT_EQ(read_file(folder / "out/long.npy"), encode_npy(long_sound));
}

TEST_F(WriteTensors, SeveralWiresGetAFileEachOrShareASafetensorsFile) {
  const std::string second = "f.write.in.size=ones([2, 3])";
  ASSERT_EQ(run({second}).status, 0);
  EXPECT_EQ(read_file(folder / "out/long-audio.npy"), encode_npy(long_sound));
  EXPECT_EQ(read_file(folder / "out/long-size.npy"), encode_npy(at::ones({3})));
  ASSERT_EQ(run({second, "f.write.format=safetensors"}).status, 0);
  const TensorMap stored = read_safetensors(folder / "out/a/short.safetensors");
  EXPECT_TRUE(stored.at("audio").equal(short_sound));
  EXPECT_TRUE(stored.at("size").equal(at::ones({3})));
}

TEST_F(WriteTensors, RefusesAWireWithoutItemsBeforeItWritesAnything) {
  EXPECT_THAT(run({"f.write.in.audio=mean(data.audio)"}).err,
              HasSubstr("its first axis must hold the 2 named items"));
  EXPECT_THAT(run({"f.write.in={name='data.name'}"}).err, HasSubstr("no tensor to write"));
  EXPECT_FALSE(exists(folder / "out"));
}

}  // namespace
}  // namespace flowrun::test
