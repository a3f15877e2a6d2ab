"""Image files, shards and augmentations, against Pillow and torchvision."""

import csv
import io
import json
import struct
import subprocess
import tarfile
import zlib

import numpy as np
import pytest
import soundfile
import torch
from PIL import Image, ImageFilter, ImageOps
from safetensors.numpy import load_file
from torchvision.transforms import RandomResizedCrop
from torchvision.transforms import functional as vision

LOAD = 'load = { type = "load_image", in = "files" }'


def photo(height=45, width=67, seed=0):
    """Smooth colours with some grain."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(0, 256, (5, 6, 3), np.uint8))
    smooth = np.asarray(coarse.resize((width, height), Image.BICUBIC))
    grainy = smooth + random.normal(0, 12, smooth.shape)
    return Image.fromarray(grainy.clip(0, 255).astype(np.uint8))


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def planes(image):
    return np.asarray(image).transpose(2, 0, 1).astype(int)


@pytest.fixture
def through(flowrun, tmp_path):
    """Runs nodes on the files at a path. Returns the wires by file, and the bad files' reasons."""

    def run(nodes, wires, path="in", source='extensions = "images"', status=0):
        ports = ", ".join(f'"{wire}" = "{wire}"' for wire in wires)
        (tmp_path / "graph.toml").write_text(f"""format = 1
            [flow.look]
            [look]
            files = {{ type = "files", path = "{path}", max_bad_share = 1, {source} }}
            {nodes}
            write.type = "write_tensors"
            write.folder = "out"
            write.format = "safetensors"
            write.in = {{ name = "files.unique_name", {ports} }}
            data = {{ type = "batch", in = "0", size = 1 }}""")
        subprocess.run(["rm", "-rf", tmp_path / "out"], check=True)
        result = flowrun("graph.toml", cwd=tmp_path, status=status)
        if status != 0:
            return result.stderr
        files = (tmp_path / "out").rglob("*.safetensors")
        skipped = tmp_path / "out/skipped.csv"
        rows = list(csv.DictReader(skipped.read_text().splitlines())) if skipped.exists() else []
        reasons = {row["path"].rpartition("/")[2]: row["reason"] for row in rows}
        return {file.stem: load_file(file) for file in files}, reasons

    (tmp_path / "in").mkdir()
    return run


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def raw_png(width, height, depth, rows):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n"
        + header
        + png_chunk(b"IDAT", zlib.compress(rows))
        + png_chunk(b"IEND", b"")
    )


def test_files_as_people_save_them_decode_as_in_pillow(through, tmp_path):
    image = photo()
    files = {
        f"{mode}.png": encoded(image.convert(mode)) for mode in ["RGB", "RGBA", "L", "LA", "P", "1"]
    }
    files |= {f"j{mode}.JPG": encoded(image.convert(mode), "JPEG") for mode in ["RGB", "L", "CMYK"]}
    files["progressive.jpeg"] = encoded(image, "JPEG", progressive=True)
    files["really_png.jpg"] = encoded(image.quantize(8), transparency=2, bits=4)
    files["lossy.webp"] = encoded(image, "WEBP")
    files["lossless.webp"] = encoded(image.convert("RGBA"), "WEBP", lossless=True)
    for mode in ["RGB", "RGBA", "L", "P", "1"]:
        files[f"b{mode}.bmp"] = encoded(image.convert(mode), "BMP")
        files[f"t{mode}.tif"] = encoded(image.convert(mode), "TIFF")
    files["strips.tiff"] = encoded(image, "TIFF", compression="tiff_lzw", strip_size=1000)
    files["trailing.jpg"] = encoded(image, "JPEG") + b"a video"
    for orientation in range(10):
        exif = Image.Exif()
        exif[0x112] = orientation
        exif.endian = "<>"[orientation % 2]
        files[f"turned{orientation}.jpg"] = encoded(image, "JPEG", exif=exif)
        files[f"png_turned{orientation}.png"] = encoded(image, exif=exif)
        files[f"webp_turned{orientation}.webp"] = encoded(image, "WEBP", exif=exif)
        if 1 <= orientation <= 8:
            files[f"tiff_turned{orientation}.tif"] = encoded(image, "TIFF", exif=exif)
            files[f"palette_turned{orientation}.tif"] = encoded(
                image.convert("P"), "TIFF", exif=exif
            )
    expected = {
        name.partition(".")[0]: ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
        .convert("RGBA")
        .convert("RGB")
        for name, data in files.items()
    }
    deep = (np.asarray(image).astype(int) * 257).astype(">u2")
    files["deep.png"] = raw_png(*image.size, 16, b"".join(b"\0" + row.tobytes() for row in deep))
    files["deep_gray.png"] = encoded(
        Image.fromarray(np.asarray(image.convert("L")) * np.uint16(257))
    )
    deep_gray = Image.open(io.BytesIO(files["deep_gray.png"]))
    files["deep_tiff.tif"], expected["deep_tiff"] = encoded(deep_gray, "TIFF"), expected["L"]
    files["unclosed.jpg"] = files["jRGB.JPG"][:-2]
    expected |= {"deep": image, "deep_gray": expected["L"], "unclosed": expected["jRGB"]}
    for name, data in files.items():
        (tmp_path / "in" / name).write_bytes(data)
    ours, bad = through(LOAD, ["load"])
    assert bad == {}
    for name, wanted in expected.items():
        assert np.abs(ours[name]["load"] - planes(wanted)).max() <= (name == "jCMYK"), name


def test_bad_files_are_named_with_their_cause(through, tmp_path):
    jpeg, png = encoded(photo(200, 200), "JPEG"), encoded(photo())
    progressive = encoded(photo(), "JPEG", progressive=True)
    size_at = jpeg.index(b"\xff\xc0") + 5
    files = {
        "empty.png": (b"", "empty"),
        "page.jpg": (b"<html>", "not an image"),
        "moving.jpg": (encoded(photo(), "GIF"), "GIF"),
        "cut.jpg": (jpeg[: len(jpeg) // 2], "truncated"),
        "fewer_scans.jpg": (progressive[: progressive.rindex(b"\xff\xda")], "truncated"),
        "cut_png.png": (png[: len(png) // 2], "truncated"),
        "flipped_bit.png": (png[:99] + bytes([png[99] ^ 1]) + png[100:], "damaged"),
        "huge.png": (raw_png(60_000, 60_000, 8, b""), "limit"),
        "huge_jpeg.jpg": (jpeg[:size_at] + b"\xea\x60" * 2 + jpeg[size_at + 4 :], "limit"),
    }
    for kind in ["WEBP", "BMP", "TIFF"]:
        files[f"cut_{kind}.{kind}"] = (encoded(photo(), kind)[:-300], "truncated")
    (tmp_path / "scans").write_text("0; 1; 2;")
    arithmetic, by_color = (
        subprocess.run(["jpegtran", *how], input=jpeg, capture_output=True, check=True).stdout
        for how in [["-arithmetic"], ["-scans", tmp_path / "scans"]]
    )
    files["cut_arithmetic.jpg"] = (arithmetic[: len(arithmetic) // 2], "truncated")
    files["fewer_colors.jpg"] = (by_color[: by_color.rindex(b"\xff\xda")], "truncated")
    sound = {"good.png": png, "good_arithmetic.jpg": arithmetic, "good_by_color.jpg": by_color}
    for name, data in sound.items():
        (tmp_path / "in" / name).write_bytes(data)
    for name, (data, _) in {**files, "._good.png": (b"", "")}.items():
        (tmp_path / "in" / name).write_bytes(data)
    ours, bad = through(LOAD, ["load"])
    assert ours.keys() == {name.partition(".")[0] for name in sound}
    assert bad.keys() == files.keys()
    assert all(cause in bad[name] for name, (_, cause) in files.items()), bad


def middle(image, side):
    while min(image.size) >= 2 * side:
        image = image.resize([length // 2 for length in image.size], Image.BOX)
    scale = side / min(image.size)
    image = image.resize([round(length * scale) for length in image.size], Image.BICUBIC)
    left, top = ((length - side) // 2 for length in image.size)
    return image.crop((left, top, left + side, top + side))


def turned(image, turns):
    exact = vision.adjust_hue(vision.pil_to_tensor(image).double() / 255, turns)
    return vision.to_pil_image((exact * 255).round().byte())


def test_each_transform_agrees_with_pillow_or_torchvision(through, tmp_path):
    def jitter(**one):
        ranges = {"brightness": 1, "contrast": 1, "saturation": 1, "hue": 0} | one
        return '"color_jitter", ' + ", ".join(f"{key} = [{it}, {it}]" for key, it in ranges.items())

    # The node, its peer, and by how many levels they may differ.
    cases = [
        ('"crop_image", size = 20', lambda it: middle(it, 20), 2),
        ('"resize_image", size = [30, 90]', lambda it: it.resize((90, 30), Image.BILINEAR), 1),
        (
            '"resize_image", size = 31, filter = "bicubic"',
            lambda it: it.resize((31, 31), Image.BICUBIC),
            2,
        ),
        ('"flip_image", probability = 1', ImageOps.mirror, 0),
        ('"flip_image", probability = 0', lambda it: it, 0),
        ('"grayscale"', lambda it: it.convert("L").convert("RGB"), 0),
        ('"solarize"', ImageOps.solarize, 0),
        ('"solarize", probability = 0', lambda it: it, 0),
    ]
    cases += [
        (
            jitter(**{key: factor}),
            lambda it, k=key, f=factor: getattr(vision, f"adjust_{k}")(it, f),
            0,
        )
        for factor in [0.6, 1.37]
        for key in ["brightness", "contrast", "saturation"]
    ]
    cases += [
        (jitter(hue=turns), lambda it, t=turns: turned(it, t), 1)
        for turns in [-0.5, -0.1, 0.07, 0.3]
    ]
    for radius in [0.1, 0.9, 2, 5.5]:
        node = f'"gaussian_blur", deviation = [{radius}, {radius}]'
        cases.append((node, lambda it, r=radius: it.filter(ImageFilter.GaussianBlur(r)), 0))
    images = [photo(), photo(171, 93, 1), photo(9, 13, 2), photo(80, 80, 3)]
    for number, image in enumerate(images):
        image.save(tmp_path / f"in/{number}.png")
    nodes = "".join(f'\nn{i} = {{ in = "load", type = {case[0]} }}' for i, case in enumerate(cases))
    ours, _ = through(LOAD + nodes, [f"n{i}" for i in range(len(cases))])
    for number, image in enumerate(images):
        for i, (node, peer, allowed) in enumerate(cases):
            assert np.abs(ours[str(number)][f"n{i}"] - planes(peer(image))).max() <= allowed, (
                node,
                number,
            )


def test_random_crops_are_drawn_and_resized_as_in_torchvision(through, tmp_path):
    image = photo(60, 100)
    for number in range(400):
        (tmp_path / f"in/{number}.png").write_bytes(encoded(image, compress_level=0))
    ours, _ = through(
        LOAD + '\ncrop = { type = "crop_image", in = "load", size = 16, crop = "random" }',
        ["crop", "crop.box"],
    )
    for item in ours.values():
        peer = image.crop(item["crop.box"].tolist()).resize((16, 16), Image.BILINEAR)
        assert np.abs(item["crop"] - planes(peer)).max() <= 1
    torch.manual_seed(0)
    drawn = [RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(4000)]
    theirs = np.array(
        [(left, top, left + width, top + height) for top, left, height, width in drawn]
    )
    boxes = np.array([item["crop.box"] for item in ours.values()])
    assert (np.abs(boxes.mean(0) - theirs.mean(0)) < 4 * theirs.std(0) / 20).all()
    assert np.allclose(boxes.std(0), theirs.std(0), rtol=0.15)


def write_shard(path, members, kind=tarfile.PAX_FORMAT):
    with tarfile.open(path, "w", format=kind) as shard:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            shard.addfile(member, io.BytesIO(data))


def test_shards_give_samples_with_their_siblings_and_fields(through, tmp_path):
    long_folder = "./" + "/".join(["a long name"] * 11)
    for number, kind in enumerate([tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT]):
        members = {}
        for key in [f"{number}0", f"{long_folder}/{number}1"]:
            seed = int(key[-2:])
            members[f"{key}.MASK.png"] = encoded(photo(seed=seed + 100))
            members[f"{key}.image.png"] = encoded(photo(seed=seed))
            members[f"{key}.json"] = json.dumps({"weight": seed}).encode()
            members[f"{key}.cls"] = b"7\n"
        members[f"._{number}0.image.png"] = b"left by a Mac"
        members[f"{number}2.image.png"] = encoded(photo())
        write_shard(tmp_path / f"in/out-0{number}.tar", members, kind)
    nodes = (
        LOAD
        + """
        mask = { type = "load_image", in = "files", suffix = "mask.png" }
        sum = { type = "expr", in = "(files.weight + files.cls) * ones([1])" }"""
    )
    for path in ["in", "in/out-{00..02}.tar", "in/*.tar"]:
        ours, bad = through(nodes, ["load", "mask", "sum"], path)
        assert sorted(bad) == ["02.image.png", "12.image.png", "22.image.png"]
        assert len(ours) == 6
        for name, item in ours.items():
            assert np.array_equal(item["load"], planes(photo(seed=int(name[:2]))))
            assert np.array_equal(item["mask"], planes(photo(seed=int(name[:2]) + 100)))
            assert item["sum"] == int(name[:2]) + 7
    assert "out-03.tar" in through(LOAD, ["load"], "in/out-{00..03}.tar", status=2)
    whole = (tmp_path / "in/out-01.tar").read_bytes()
    (tmp_path / "cut.tar").write_bytes(whole[: whole.rindex(b"\x89PNG") + 9])
    ours, bad = through(LOAD, ["load"], "cut.tar")
    assert (sorted(ours), next(iter(bad.values()))[:9]) == (["10.image", "11.image"], "truncated")


def test_shards_serve_audio_too(through, tmp_path):
    for number, kind in enumerate(["wav", "flac", "ogg", "mp3"]):
        soundfile.write(
            tmp_path / f"in/{number}.{kind}", np.sin(np.arange(9000) / (3 + number)) / 2, 16_000
        )
    subprocess.run(
        ["ffmpeg", "-v", "error", "-i", tmp_path / "in/0.wav", tmp_path / "in/4.m4a"], check=True
    )
    write_shard(
        tmp_path / "all.tar", {file.name: file.read_bytes() for file in (tmp_path / "in").iterdir()}
    )
    load = 'load = { type = "load_audio", in = "files" }'
    loose, packed = (
        through(load, ["load"], path, "shuffle = false")[0] for path in ["in", "all.tar"]
    )
    assert sorted(packed) == list("01234")
    assert all(np.array_equal(packed[name]["load"], loose[name]["load"]) for name in loose)


def test_rows_of_a_table_follow_the_names_numbers(through, tmp_path):
    for number in range(12):
        photo(4, 4).save(tmp_path / f"in/{number}.png")
    np.save(tmp_path / "rows.npy", np.arange(24, dtype=np.int32).reshape(12, 2))
    node = 'row = { type = "load_row", in = "files.name", table = "rows.npy" }'
    ours, _ = through(node, ["row"], source='extensions = "images", split = "train"')
    assert len(ours) == 10
    assert all(item["row"][0] == 2 * int(name) for name, item in ours.items())
    (tmp_path / "in/3.png").unlink()
    assert "12 rows, but there are 11 files" in through(node, ["row"], status=2)
