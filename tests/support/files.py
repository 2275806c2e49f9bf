"""Where the project is, and how tests read an output folder."""

import csv
import json
from pathlib import Path

ROOT = Path(__file__).parents[2]


def read_rows(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_summary(folder):
    return json.loads(Path(folder, "summary.json").read_text(encoding="utf-8"))
