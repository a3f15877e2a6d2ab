"""DeepPrivacy2's inpaint fills all that is asked for, tells nothing of it, and keeps the rest."""

import json
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

BOX, OTHER = [4, 4, 20, 20], [22, 6, 40, 22]


@pytest.fixture(scope="module")
def gan(flowrun, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hiding") / "gan"
    flowrun("deep_privacy2", "--preset", "tiny", "steps=1", "validate=false", "--out", folder)
    return folder


@pytest.fixture
def inpaint(flowrun, gan, tmp_path, monkeypatch):
    """Runs the flow in the test's folder, and returns the written files by their stems."""
    monkeypatch.chdir(tmp_path)
    for folder in ["in", "masks"]:
        (tmp_path / folder).mkdir()

    def run(*arguments, source="in", output="out"):
        common = ["--flow", "inpaint", f"init={gan}", "inpaint.files.max_bad_share=1"]
        flowrun("deep_privacy2", *common, f"input={source}", f"output={output}", *arguments)
        return {file.stem: file for file in (tmp_path / output).glob("*.png")}

    return run


def noise(channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (32, 48, channels), np.uint8)


def within(*boxes):
    holes = np.zeros((32, 48), bool)
    for x0, y0, x1, y1 in boxes:
        holes[y0:y1, x0:x1] = True
    return holes


def changed(file):
    return (np.asarray(Image.open(file)) != noise()).any(2)


def chunks(file):
    data, place, found = file.read_bytes(), 8, {}
    while place < len(data):
        size, kind = struct.unpack_from(">I4s", data, place)
        found[kind.decode()] = data[place + 8 : place + 8 + size]
        place += size + 12
    return found


def test_all_boxes_and_masks_of_a_photo_are_filled_in_one_file(inpaint, tmp_path):
    boxes = [[8 * number, 2, 8 * number + 5, 9] for number in range(6)]
    Image.fromarray(noise()).save("in/a.png")
    Image.fromarray(within(boxes[0])).save("masks/a.png")
    (tmp_path / "in/a.json").write_text(json.dumps({"boxes": [boxes[1]], "bbox": boxes[2]}))
    rows = f'path,box\na.png,"{boxes[3]}"\na.png,\n./a.png,"32.5 2.9 36.1 8.2"\n'
    (tmp_path / "in/faces.csv").write_text(rows)
    written = inpaint("masks=masks", f"box={boxes[5]}", "bbox=corners", source="in/faces.csv")
    assert list(written) == ["a"]
    assert np.array_equal(changed(written["a"]), within(*boxes))


def test_a_bbox_is_filled_only_if_its_kind_is_known(inpaint, tmp_path):
    for name, field in [("a", "bbox"), ("b", "box")]:
        Image.fromarray(noise()).save(f"in/{name}.png")
        (tmp_path / f"in/{name}.json").write_text(json.dumps({field: [4, 6, 20, 10]}))
    assert list(inpaint()) == ["b"]
    assert "bbox=coco" in (tmp_path / "out/skipped.csv").read_text()
    written = inpaint("bbox=coco", output="coco")
    assert np.array_equal(changed(written["a"]), within([4, 6, 24, 16]))
    assert np.array_equal(changed(written["b"]), within([4, 6, 20, 10]))


def test_no_mask_is_replaced_by_a_result(flowrun, gan, inpaint, tmp_path):
    Image.fromarray(noise()).save("in/a.png")
    Image.fromarray(within(BOX)).save("masks/a.png")
    before = (tmp_path / "masks/a.png").read_bytes()
    command = ["--flow", "inpaint", f"init={gan}", "input=in", "masks=masks", "output=masks"]
    refused = flowrun("deep_privacy2", *command, "--overwrite", status=2)
    assert "is an input" in refused.stderr
    assert (tmp_path / "masks/a.png").read_bytes() == before


def test_a_link_to_a_photo_gets_its_boxes_too(inpaint, tmp_path):
    Image.fromarray(noise()).save("a.png")
    (tmp_path / "b.png").symlink_to("a.png")
    (tmp_path / "faces.csv").write_text(f'path,box\na.png,"{BOX}"\nb.png,"{OTHER}"\n')
    written = inpaint(source="faces.csv")
    for name in "ab":
        assert np.array_equal(changed(written[name]), within(BOX, OTHER))


def test_a_photo_with_unclear_boxes_is_named_and_not_written(inpaint, tmp_path):
    cells = {
        "clear": [-5, 20, 9, 99],
        "none": [],
        "blank": "",
        "reversed": [20, 20, 4, 4],
        "empty": [4.5, 4.5, 4.5, 9],
        "outside": [BOX, [60, 0, 70, 9]],
        "shares": [0.1, 0.2, 0.5, 1.01],
        "scored": [[1, 2, 3, 4, 5], [6, 7, 8, 9, 10], [11, 12, 13, 14, 15], [16, 17, 18, 19, 20]],
    }
    for name, boxes in cells.items():
        Image.fromarray(noise()).save(f"in/{name}.png")
        (tmp_path / f"in/{name}.json").write_text(json.dumps({"boxes": boxes}))
    written = inpaint()
    assert set(written) == {"clear", "none"}
    assert np.array_equal(changed(written["clear"]), within([0, 20, 9, 32]))
    assert not changed(written["none"]).any()
    skipped = (tmp_path / "out/skipped.csv").read_text()
    assert all(f"{name}.png" in skipped for name in cells.keys() - written)


def test_all_that_a_mask_shows_is_filled(inpaint, tmp_path):
    holes = within(BOX, [30, 24, 44, 30])
    level = holes.astype(np.uint8)
    white = np.full_like(level, 255)
    exact = {
        "ones": level,
        "deep": level.astype(np.uint16),
        "soft": level * np.maximum(noise(1)[..., 0], 1),
        "blue": np.stack([0 * level, 0 * level, 255 * level], 2),
        "layer": np.stack([white, white, white, 255 * level], 2),
    }
    unclear = {"turned": level.T, "erased": np.dstack([noise(), 255 - 255 * level])}
    for name, mask in (exact | unclear | {"small": level[::2, ::2]}).items():
        Image.fromarray(mask).save(f"masks/{name}.png")
    Image.fromarray(255 * level).save("masks/lossy.jpg", quality=90)
    for name in [*exact, *unclear, "small", "lossy", "missing"]:
        Image.fromarray(noise()).save(f"in/{name}.png")
    written = inpaint("masks=masks")
    assert set(written) == {*exact, "small", "lossy"}
    for name in [*exact, "lossy"]:
        assert np.array_equal(changed(written[name]), holes), name
    assert np.array_equal(changed(written["small"]), within([3, 3, 21, 21], [29, 23, 45, 31]))


def test_the_result_does_not_depend_on_anything_hidden(inpaint, tmp_path):
    painted, erased = within([6, 22, 30, 27]), within([0, 0, 48, 3])
    Image.fromarray(painted).save("masks/a.png")
    results = []
    for seed in (1, 2):
        photo = noise(4)
        hidden = within(BOX, OTHER) | painted | erased
        photo[hidden] = noise(4, seed)[hidden]
        photo[erased, 3] = 0
        Image.fromarray(photo).save("in/a.png")
        results.append(inpaint("masks=masks", f"box={[BOX, OTHER]}", output=f"out{seed}")["a"])
    assert results[0].read_bytes() == results[1].read_bytes()
    result = np.asarray(Image.open(results[0]))
    assert not result[erased].any()
    assert (result[hidden & ~erased, 3] == 255).all()
    shown = ~hidden & (photo[..., 3] > 0)
    assert np.array_equal(result[shown], photo[shown])


def test_the_rest_of_any_photo_looks_as_it_did(inpaint, tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif = Image.Exif()
    exif[0x112], exif[0x10E] = 3, "secret"
    notes = PngImagePlugin.PngInfo()
    notes.add(b"gAMA", struct.pack(">I", 100_000))
    notes.add(b"cHRM", struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000))
    notes.add(b"cICP", bytes([12, 13, 0, 1]))
    notes.add_text("Comment", "secret")
    rgb, grey = Image.fromarray(noise()), Image.fromarray(noise(1)[..., 0])
    rgb.save("in/phone.jpg", icc_profile=profile, exif=exif, comment="secret")
    rgb.save("in/profile.png", icc_profile=profile, exif=exif)
    rgb.save("in/gamma.png", pnginfo=notes)
    rgb.save("in/keyed.png", transparency=rgb.getpixel((30, 30)))
    rgb.quantize(8).save("in/palette.png", transparency=bytes([0, 99]))
    rgb.convert("CMYK").save("in/inks.jpg", icc_profile=profile)
    grey.save("in/grey.png")
    grey.save("in/scan.jpg")
    Image.fromarray(noise(2)).save("in/grey_alpha.png")
    Image.fromarray(noise(2).view(np.uint16)[..., 0]).save("in/deep.png")
    written = inpaint(f"box={BOX}")
    assert {file.stem for file in (tmp_path / "in").iterdir()} - set(written) == {"inks"}

    for name, file in written.items():
        before = ImageOps.exif_transpose(Image.open(next(tmp_path.glob(f"in/{name}.*"))))
        after = Image.open(file)
        assert after.mode == ("RGBA" if "transparency" in before.info else before.mode), name
        wanted = np.array(before.convert(after.mode))
        if after.mode.endswith("A"):
            wanted[wanted[..., -1] == 0] = 0
        differs = np.atleast_3d(np.asarray(after) != wanted).any(2)
        assert not differs[~within(BOX)].any(), name
        assert differs[within(BOX)].mean() > 0.9, name
        assert after.info.get("icc_profile") == before.info.get("icc_profile"), name
        assert set(chunks(file)) <= {"IHDR", "IDAT", "IEND", "iCCP", "gAMA", "cHRM", "cICP"}, name
    for kind in ["gAMA", "cHRM", "cICP"]:
        assert chunks(written["gamma"])[kind] == chunks(tmp_path / "in/gamma.png")[kind]
