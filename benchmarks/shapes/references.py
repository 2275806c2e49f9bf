"""Programs with no privacy to compare with. Each prints how many records it saw."""

import sys
import tempfile
import time
from pathlib import Path

import apache_beam as beam

from beam_ldp.storage.avro import BlockReader


def count_plainly(path: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        with beam.Pipeline("FnApiRunner", argv=[]) as pipeline:
            _ = (
                pipeline
                | beam.io.ReadFromAvro(path)
                | beam.Map(lambda record: record["value"])
                | beam.combiners.Count.PerElement()
                | beam.Values()
                | beam.io.WriteToText(f"{folder}/counts", shard_name_template="")
            )
        return sum(map(int, Path(folder, "counts").read_text().split()))


def read_blocks(path: str) -> int:
    with open(path, "rb") as file:
        return sum(block.records for block in BlockReader(file, path).blocks())


if __name__ == "__main__":
    start = time.process_time()
    records = {"count": count_plainly, "read": read_blocks}[sys.argv[1]](sys.argv[2])
    print(records, time.process_time() - start)
