"""The `randomise` job: a table's users become a file of reports."""

from beam_ldp.core.entropy import Entropy
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.counting.report_files import ReportWriter
from beam_ldp.counting.wire import record_dtype
from beam_ldp.storage.files import write_atomically

from ..inputs import Population
from .devices import play, require_disk, require_playable


def write_reports(spec: Mechanism, population: Population, output: str, seed: int | None) -> None:
    require_playable(population, "Split the table.")
    needed = population.users * record_dtype(spec).itemsize
    entropy = Entropy(seed)
    with write_atomically(output) as file:
        require_disk(file, needed, output, "Use a mechanism with shorter reports")
        writer = ReportWriter(file, spec, entropy)
        for reports in play(spec, population, entropy, shuffle=True):
            writer.write(reports)
