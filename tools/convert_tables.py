"""Turns the pickled tables of FDF and FDH into the .npy files that flowrun reads.

    python convert_tables.py fdf/train/bounding_box/128.torch fdh/embed_map.torch
    python convert_tables.py --trust fdh/symmetry_smpl_27554.pkl

Each result lies beside its source. DensePose's symmetry file gives symmetry.npy.
"""

import argparse
import io
import pickle
import sys
from pathlib import Path

import numpy as np
import torch


def convert(source: Path) -> Path:
    if source.suffix == ".pkl":
        table = pickle.loads(source.read_bytes())["vertex_transforms"]
        target = source.with_name("symmetry.npy")
    else:
        table = torch.load(source, map_location="cpu", weights_only=True)
        target = source.with_suffix(".npy")
    result = io.BytesIO()
    np.save(result, np.asarray(table), allow_pickle=False)
    if target.exists() and target.read_bytes() != result.getvalue():
        sys.exit(f"{target} exists and holds something else; move it away first")
    target.write_bytes(result.getvalue())
    return target


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--trust", action="store_true", help="reads .pkl files, which can run code")
    arguments = parser.parse_args()
    for source in arguments.files:
        if not source.is_file():
            parser.error(f"{source} is no file")
        if source.suffix == ".pkl" and not arguments.trust:
            parser.error(f"reading {source} can run code; add --trust if you know where it is from")
        print("Wrote", convert(source))


if __name__ == "__main__":
    main()
