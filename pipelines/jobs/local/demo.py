"""The `demo` job: the whole path, from a spec to estimates, on the bundled flights table."""

import os
from functools import partial
from importlib import resources

from beam_ldp.analysis.question import Question
from beam_ldp.beam.io.file_systems import Draft, is_local
from beam_ldp.core.errors import InputError
from beam_ldp.counting.period import Coverage
from beam_ldp.oracles.choose import choose
from beam_ldp.results.result import Section

from ...engines.runner import Engine
from ..inputs import Population, TableSource, read_population
from .estimate import BatchJob, run_batch
from .output import publish_simulation
from .randomise import write_reports
from .spec import describe

_EPSILON = 3


def run_demo(draft: Draft, engine: Engine, seed: int | None) -> str:
    if not is_local(draft.folder):
        raise InputError(
            f"The demo writes to this computer, not to {draft.folder}. Name a local folder."
        )
    with resources.as_file(
        resources.files("beam_ldp_pipelines") / "assets" / "quickstart_flights.csv"
    ) as path:
        flights = read_population(TableSource(str(path), column="dest", count_column="count"))
    print(f"Where did {flights.users:,} flights from New York go in 2013? No flight will say.")

    spec = choose(epsilon=_EPSILON, domain=flights.domain())
    print(f"1. The analyst publishes a spec: {describe(spec)}.")
    reports = os.path.join(draft.scratch, "reports.avro")
    write_reports(spec, flights, reports, seed)
    print("2. Each flight randomises its destination and sends an Avro report.")
    job = BatchJob(spec, [reports], Question())
    text = run_batch(job, draft, engine, partial(_publish, flights))
    print("3. Beam combines the reports.\n")
    return text


def _publish(flights: Population, draft: Draft, sections: list[Section], _: Coverage) -> str:
    result = sections[0].result
    result.tally.simulated = True  # Even with secure noise, the truth is published beside it.
    return publish_simulation(draft, result, flights, top=10)
