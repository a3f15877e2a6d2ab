#include <ATen/ATen.h>

#include <algorithm>

#include "nodes/corpus/sidecar.h"
#include "nodes/image/holes.h"
#include "nodes/image/listed_boxes.h"
#include "nodes/io/item_file.h"
#include "nodes/io/names.h"
#include "nodes/sources/files.h"
#include "runtime/registry.h"

namespace flowrun {
namespace {

/// The field `boxes`, and the aliases that the source gives it, in all of the flow's data.
std::vector<ListingRequest> listings_with_boxes(const NodeSetup& setup) {
  if (!lists_files(setup.flow.nodes[0])) throw InputError("it needs a flow that starts from files");
  const CollectionRequest files = files_request(setup.flow.nodes[0]);
  std::vector<std::string> fields = {"boxes"};
  if (const auto aliases = files.field_sources.aliases.find("boxes");
      aliases != files.field_sources.aliases.end())
    fields.insert(fields.end(), aliases->second.begin(), aliases->second.end());
  std::vector<ListingRequest> requests;
  for (const CollectionRequest::Part& part : files.parts)
    requests.push_back(files.listing(part, fields));
  return requests;
}

class FindHolesNode : public Node {
 public:
  static NodeSpec spec() {
    OptionSpec folder = ItemFile::folder_option();
    folder.help = "Has a mask for each item, under the item's name: not black in the holes";
    return {
        .type = "find_holes",
        .help =
            "Joins all holes that are asked for in an image: given boxes, a mask, and the field "
            "`boxes` and its aliases in all its rows and its sidecar. Without any, it is a bad "
            "file.",
        .inputs = {{"like", "The image"},
                   {.name = "name", .help = "With `folder`: its relative name", .optional = true},
                   {.name = "boxes",
                    .help = "x0, y0, x1, y1 in pixels, for any number of boxes",
                    .optional = true}},
        .outputs =
            per_item({{"mask", "Bytes [1, height, width]: 1 where the image is kept, 0 in a hole"},
                      {"boxes", "[boxes, 4], which cover all holes; the mask's have the first"}}),
        .options = {std::move(folder),
                    {.name = "bbox",
                     .kind = OptionKind::text,
                     .help = "How a field named `bbox` gives a box. COCO's has width and height",
                     .default_value = "unknown",
                     .choices = {"unknown", "corners", "coco"}}},
        .placement = Placement::data,
        .reads_files = true};
  }

  explicit FindHolesNode(const NodeSetup& setup)
      : listings_(listings_with_boxes(setup)),
        listed_(listings_),
        bbox_(setup.options.text("bbox")),
        has_masks_(setup.options.has("folder")),
        mask_of_(setup, image_extensions()) {}

  void run(Call& call) override {
    const ImageSize size = ImageSize::of(call.in("like").tensor());
    ListedBoxes::Found given = listed_.of(call.item().source);
    if (!call.in("boxes").absent()) given.emplace_back("boxes", call.in("boxes"));
    if (given.empty() && !has_masks_) throw_field_missing(listings_.front().fields);
    std::vector<ImageBox> boxes;
    for (const auto& [field, value] : given) {
      for (const ImageBox& box : read_boxes(value, size, box_end_in(field))) {
        if (std::ranges::count(boxes, box) == 0) boxes.push_back(box);
      }
    }
    const Tensor mask = mask_of_boxes(boxes, size);
    if (has_masks_) {
      Tensor holes;
      read_for_item(call, mask_of_(call.in("name").text()), [&](const std::string& path) {
        holes = painted_holes(load_photo(path), size);
      });
      mask.masked_fill_(holes, 0);
      std::erase_if(boxes,
                    [&](const ImageBox& box) { return box.within(holes).all().item<bool>(); });
      if (holes.any().item<bool>()) boxes.insert(boxes.begin(), bounding_box(holes));
    }
    call.out("mask", mask);
    call.out("boxes", corners_of(boxes));
  }

 private:
  /// Tools write both kinds under `bbox`, and the wrong one would leave a part visible.
  [[nodiscard]] BoxEnd box_end_in(const std::string& field) const {
    if (field != "bbox" || bbox_ == "corners") return BoxEnd::corner;
    if (bbox_ == "coco") return BoxEnd::size;
    throw BadItem(
        "its `bbox` may be x0, y0, x1, y1 or x, y, width, height; say which with bbox=corners or "
        "bbox=coco");
  }

  std::vector<ListingRequest> listings_;
  ListedBoxes listed_;
  std::string bbox_;
  bool has_masks_;
  ItemFile mask_of_;
};

const Register<FindHolesNode> find_holes_type;

}  // namespace
}  // namespace flowrun
