"""Loads damaged copies of saved results for a while: `python -m tests.core.fuzz SECONDS FILE ...`.

Damage to the zip's own bytes is nearly always caught by its checksums, so this damages the members and zips them
again. Only WorkbenchError may come out. Each other error is printed with the seed that makes it again.
"""

import json
import random
import sys
import tempfile
import time
import traceback
import zipfile
from pathlib import Path

import polars as pl

import workbench as wb
from tests.measure.traces.fuzz import damaged

SCRAPS = [None, True, -1, 2**70, 0.5, "", "text", [], [[]], {}, {"$float": "x"}, {"$pairs": [[[], 1]]}, {"$array": "x"}]


def damage_tree(node, rng):
    keys = list(node) if isinstance(node, dict) else range(len(node))
    key = rng.choice(keys)
    if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.75:
        damage_tree(node[key], rng)
    elif rng.random() < 0.3:
        del node[key]
    else:
        node[key] = rng.choice(SCRAPS)


def write_damaged(original, path, rng):
    with zipfile.ZipFile(original) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name, other = rng.choices(list(members), k=2)
    match rng.randrange(4):
        case 0:
            members[name] = damaged(members[name], rng)
        case 1:
            members[name], members[other] = members[other], members[name]
        case _:
            manifest = json.loads(members["manifest.json"])
            damage_tree(manifest, rng)
            members["manifest.json"] = json.dumps(manifest)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def main(seconds, files):
    failures = refusals = seed = 0
    with tempfile.TemporaryDirectory() as folder:
        path, deadline = Path(folder, "damaged.wb"), time.monotonic() + seconds
        while time.monotonic() < deadline:
            seed += 1
            for original in files:
                write_damaged(original, path, random.Random(seed))
                try:
                    wb.load(path)
                except wb.WorkbenchError:
                    refusals += 1
                except (Exception, pl.exceptions.PanicException):
                    failures += 1
                    print(f"{original.name}, seed {seed}: {traceback.format_exc(limit=-3)}")
    print(f"{seed * len(files):,} damaged files, {refusals:,} refused, {failures} failures")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]), [Path(name) for name in sys.argv[2:]]))
