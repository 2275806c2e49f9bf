"""The `import-rappor` job: Google's RAPPOR files become a spec, a tally and estimates."""

from dataclasses import dataclass

from beam_ldp.analysis.postprocessing import postprocess, require_rule
from beam_ldp.beam.io.file_systems import Draft
from beam_ldp.core.arrays import Ints
from beam_ldp.core.errors import InputError
from beam_ldp.counting.estimates import Estimates
from beam_ldp.counting.tally import Tally
from beam_ldp.sketches.rappor import Rappor

from ...console import note, progress
from ..inputs import TableSource, rappor
from ..inputs.source import table_files
from .output import publish_result
from .spec import read_candidates

_HASHES_CHECKED = 20


@dataclass(frozen=True)
class RapporFiles:
    params: str
    counts: str | None
    reports: str | None
    map: str | None
    encoding: str


def decode(
    draft: Draft, files: RapporFiles, candidates: TableSource | None, rule: str | None
) -> str:
    if (files.counts is None) == (files.reports is None):
        raise InputError(
            "Pass --counts or --reports. The counts are the reports' sum, so not both."
        )
    if (files.map is None) == (candidates is None):
        raise InputError("Name the values to count with either --map or --candidates.")
    rule = None if rule is None else require_rule(rule)
    spec = rappor.read_params(files.params, files.encoding)
    with progress("Decoding"):
        if files.map is None:
            result = _read_tally(spec, files).estimate(candidates=read_candidates(candidates))
        else:
            texts, mapped = rappor.read_map(spec, files.map, files.encoding)
            _note_other_hashes(spec, files.map, texts, mapped)
            result = _estimate_mapped(spec, _read_tally(spec, files), texts, mapped)
    with draft.create("rappor-spec.json") as file:
        file.write(spec.to_json())
    return publish_result(draft, postprocess(result, rule) if rule else result)


def _read_tally(spec: Rappor, files: RapporFiles) -> Tally:
    tally = Tally.empty(spec)
    if files.reports:
        for reports in rappor.read_reports(spec, files.reports, files.encoding):
            tally.add(reports)
    else:
        for file in table_files(files.counts or ""):
            sums = rappor.read_counts(spec, file.path, files.encoding)
            tally.merge(Tally.from_cells(spec, sums.ravel(), int(sums[:, 0].sum())))
    if not tally.n:
        raise InputError(f"{files.counts or files.reports} holds no reports. Check the file.")
    return tally


def _estimate_mapped(spec: Rappor, tally: Tally, texts: list[str], mapped: Ints) -> Estimates:
    counts = spec.count_mapped(tally.dense_cells(), tally.n, texts, mapped)
    return Estimates.of(tally, counts, 0.95, None)


def _note_other_hashes(spec: Rappor, path: str, texts: list[str], mapped: Ints) -> None:
    ours, theirs = spec.candidate_bits(texts[:_HASHES_CHECKED]), mapped[:_HASHES_CHECKED]
    same = ours[..., None] == theirs[..., None, :]
    if not (same.any(axis=-1).all() and same.any(axis=-2).all()):
        note(
            f"{path} was not made with the MD5 hashes of Google's Python client. It is used as it "
            "stands, but `estimate --candidates` would decode this tally wrongly: keep to --map."
        )
