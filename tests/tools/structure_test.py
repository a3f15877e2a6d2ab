"""The rules that docs/contributing.md gives for folders and includes."""

import graphlib
import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LEVELS = ["core", "runtime", "nodes", "tools"]
INCLUDES = [
    (file.relative_to(ROOT), Path(header))
    for level in LEVELS
    for file in sorted((ROOT / level).rglob("*"))
    if file.suffix in (".h", ".cpp")
    for header in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE)
    if (ROOT / header).exists()
]


def is_public(file):
    folders = ("core", "runtime", "nodes/layers")
    return file.suffix == ".h" and (str(file.parent) in folders or str(file) == "core/expr/expr.h")


class Structure(unittest.TestCase):
    def assert_no_include(self, is_wrong):
        self.assertGreater(len(INCLUDES), 1000)
        self.assertEqual([f"{a} includes {b}" for a, b in INCLUDES if is_wrong(a, b)], [])

    def test_includes_point_one_way(self):
        self.assert_no_include(lambda a, b: LEVELS.index(a.parts[0]) < LEVELS.index(b.parts[0]))

    def test_nodes_use_only_the_api_of_the_runtime(self):
        self.assert_no_include(
            lambda a, b: a.parts[0] == "nodes" and b.parts[0] == "runtime" and not is_public(b)
        )

    def test_public_headers_include_only_each_other(self):
        self.assert_no_include(lambda a, b: is_public(a) and not is_public(b))

    def test_only_headers_lie_loose_in_the_runtime(self):
        loose = {file.suffix for file in (ROOT / "runtime").iterdir() if file.is_file()}
        self.assertEqual(loose, {".h"})

    def test_no_folders_include_each_other(self):
        folders = graphlib.TopologicalSorter()
        for file, header in INCLUDES:
            if file.parts[0] != "core" and file.parent != header.parent:
                folders.add(str(file.parent), str(header.parent))
        order = list(folders.static_order())  # Raises CycleError, which names the folders.
        self.assertLess(order.index("runtime"), order.index("runtime/exec"))

    def test_no_help_text_leans_on_its_neighbour(self):
        pages = [ROOT / "docs/reference.md", *(ROOT / "graphs").rglob("*.toml")]
        leaning = re.compile(r'(?:\| |help += ")((?:Of|That|Likewise|The same)\b[^|"]*)')
        self.assertEqual([text for page in pages for text in leaning.findall(page.read_text())], [])

    def test_the_recipes_stay_short(self):
        def lines(name):
            return (ROOT / f"graphs/{name}.toml").read_text().splitlines()

        recipes = ["encodec", "asgan", "hifigan", "jen1", "deep_privacy2", "rrcm"]
        text = [line for name in recipes for line in lines(name)]
        self.assertLessEqual(len(text), 2000)
        self.assertLess(len(lines("enhance")), 120)
        for name in ("dac", "mimi", "vocos"):
            self.assertLessEqual(len(lines(name)), 250)
        self.assertEqual([line for line in text + lines("enhance") if len(line) > 130], [])


if __name__ == "__main__":
    unittest.main()
