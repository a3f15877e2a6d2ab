#include "nodes/corpus/sidecar.h"
#include "nodes/io/shards.h"
#include "nodes/output/output_folder.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

class CopySidecarsNode : public Node {
 public:
  static NodeSpec spec() {
    return {
        .type = "copy_sidecars",
        .help =
            "Unpacks the .json, .txt and .cls of an item that lies in a shard or a Parquet table.",
        .inputs = {{.name = "path", .help = "The item's file"},
                   {.name = "name",
                    .help = "The relative name to write; its extension is replaced"}},
        .options = {{.name = "folder", .kind = OptionKind::path, .help = "Where to write them"}},
        .placement = Placement::data,
        .effects = {Effect::writes}};
  }

  explicit CopySidecarsNode(const NodeSetup& setup) {
    for (const char* extension : {"json", "txt", "cls"})
      folders_[extension] =
          std::make_shared<OutputFolder>(setup.options.text("folder"), extension, setup);
  }

  void run(Call& call) override {
    const std::string path = call.in("path").text();
    if (!is_shard_member(path)) return;
    for (const auto& [extension, folder] : folders_) {
      if (const std::optional<std::string> bytes = read_sidecar(path, extension)) {
        call.write([output = folder, name = call.in("name").text(), content = *bytes] {
          output->write(name, "", content);
        });
      }
    }
  }

 private:
  std::map<std::string, std::shared_ptr<OutputFolder>> folders_;
};

const Register<CopySidecarsNode> copy_sidecars_type;

}  // namespace
}  // namespace flowrun
