"""Making a collection, and counting its reports."""

import csv
import json

import numpy as np
import pytest
from beam_ldp_pipelines.engines.streaming.job import StreamJob, Topic
from beam_ldp_pipelines.engines.streaming.open_windows import OpenWindows
from beam_ldp_pipelines.engines.streaming.partition import Cursor, Reading
from scipy.stats import binom

import beam_ldp as ldp
from beam_ldp.counting import wire
from beam_ldp.counting.epochs import KeyEpoch
from tests.support.collection import BROWSER, BUDGET, DAY, LATENCY, make, messages

GROWN = BROWSER.replace('"Firefox"', '"Firefox", "Safari"')
EVERY_KIND = """
[metrics.size]
mechanism = "distribution"
low = 0
high = 100
bins = 4
[metrics.apps]
mechanism = "set"
domain = ["mail", "maps"]
max_items = 2
[metrics.pair]
mechanism = "crosstab"
domains = {browser = ["Chrome"], land = ["FR"]}
[metrics.page]
mechanism = "count-min"
rows = 4
columns = 256
candidates = ["/"]
[metrics.crash]
mechanism = "pem"
max_length = 3
rows = 4
columns = 256
"""


def test_a_name_and_optional_enter_the_fingerprint_only_when_set():
    extras = {}, {"metric": "a"}, {"metric": "b"}, {"optional": True}
    specs = [ldp.choose(1, 2, **extra) for extra in extras]
    assert len({spec.fingerprint for spec in specs}) == 4
    assert b"metric" not in specs[0].to_json()
    assert b"optional" not in specs[0].to_json()
    assert specs[3].to_items([1, None, "", np.nan]).tolist() == [1, 2, 2, 2]
    with pytest.raises(ldp.InputError, match=r"values\[2\] is outside"):
        specs[3].randomise([None, 1, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BUDGET + "lifetime_epsilom = 9\n" + BROWSER, "'lifetime_epsilom'. Did you mean"),
        (BUDGET + BROWSER + "lifetime_epsilon = 9", "'lifetime_epsilon'. It belongs above"),
        (BUDGET + BROWSER + "wieght = 2", "metrics.browser: There is no key 'wieght'"),
        (BUDGET + BROWSER + "epsilon = 5", "metrics.browser.epsilon is 5"),
        (BUDGET + BROWSER + "optional = false", "optional is set by the collection"),
        (BUDGET + BROWSER + "weight = 0", "weight must be"),
        (BUDGET + "lifetime_epsilon = 3\n" + BROWSER, "lifetime_epsilon must be"),
        (BUDGET + '[metrics.a]\nmechanism = "rappor"', "metrics.a: The mechanism rappor"),
        (BUDGET + '[metrics.a]\nmechanism = "bloom"', "metrics.a is a sketch"),
        (BUDGET + '[metrics."../a"]\ndomain = 2', "cannot name a folder"),
        (BUDGET + BROWSER + BROWSER.replace("browser", "Browser"), "share a folder"),
        ("epsilon = 4\n" + BROWSER, "period is missing"),
        ("epsilon = 4\nperiod = 1d\n", "line 2"),
    ],
)
def test_a_bad_file_of_metrics_is_refused_with_the_keys_name(tmp_path, text, message):
    with pytest.raises(ldp.InputError, match=f"metrics.toml: .*{message}"):
        make(tmp_path, text)


def test_a_version_keeps_the_fingerprints_of_what_has_not_changed(tmp_path):
    old = make(tmp_path, BUDGET + BROWSER + EVERY_KIND)
    assert make(tmp_path, BUDGET + BROWSER + EVERY_KIND, old).fingerprint == old.fingerprint
    new = make(tmp_path, BUDGET + EVERY_KIND + GROWN, old)
    assert [name for name, spec in old.metrics.items() if spec != new.metrics[name]] == ["browser"]
    new.save(tmp_path / "new.json")
    assert ldp.load_spec(tmp_path / "new.json").to_json() == new.to_json()
    with pytest.raises(ldp.InputError, match="Give it a new name"):
        make(tmp_path, BUDGET + LATENCY.replace("latency", "browser"), old)


def test_intervals_cover_over_two_versions_and_would_not_without_who_was_drawn(tmp_path):
    budget, runs, risk = BUDGET.replace("4", "6"), 100, 1e-4
    old = make(tmp_path, budget + BROWSER + LATENCY)
    new = make(tmp_path, budget + GROWN + "weight = 2\n" + LATENCY, old)
    before = {"browser": ["Chrome", "Safari", "Chrome", None] * 250, "latency": [100] * 1000}
    after = {"browser": ["Chrome", "Safari", "Firefox", None] * 250, "latency": [100] * 1000}
    truth, hits = np.array([750, 250, 250, 250, 500]), []
    for seed in range(runs):
        sent = messages(old, before, 2 * seed) + messages(new, after, 2 * seed + 1)
        result = new.aggregate(sent).estimate().metrics["browser"]
        alone = new.metrics["browser"].aggregate(sent).estimate()
        covers = (result.low <= truth) & (truth <= result.high)
        covers_share = result.share_low[0] <= 0.5 <= result.share_high[0]
        covers_alone = alone.share_low[0] <= 1 / 3 <= alone.share_high[0]
        hits.append([*covers, covers_share, covers_alone])
    *covered, without_drawing = np.sum(hits, axis=0)
    assert min(covered) >= binom.ppf(risk, runs, 0.95) > without_drawing
    assert result.value[result.partial].tolist() == ["Safari"]
    assert "could report Safari" in result.caveats[-1]


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_the_commands_take_every_kind_of_metric_and_an_earlier_version(cli, tmp_path):
    (tmp_path / "t.csv").write_text(
        "browser,latency,size,apps,land,page,crash,time,count\n"
        "Chrome,200,5,mail;maps,FR,/,ab,2024-01-01,30000\n"
        "Safari,slow,,,,,,2024-01-02,10000\n"
    )
    others = LATENCY + EVERY_KIND.replace("rows =", "hash_seed = 1\nrows =")
    make(tmp_path, BUDGET + BROWSER + others).save(tmp_path / "1.json")
    (tmp_path / "metrics.toml").write_text(BUDGET + GROWN + others)
    cli("spec --from metrics.toml --previous 1.json -o 2.json")
    table = "t.csv --count-column count --time-column time"
    assert "invalid for 10,000 devices" in cli(f"randomise 1.json {table} --seed 1 -o old").err
    cli(f"randomise 2.json {table} --seed 2 -o new")
    (tmp_path / "old/again.avro").write_bytes((tmp_path / "old/reports-size.avro").read_bytes())
    assert "--previous" in cli.refuses("estimate 1.json new/*.avro -o out")

    cli("estimate 1.json old/*.avro --window 1d --per-key -o first")
    summary = json.loads((tmp_path / "first/summary.json").read_text())
    assert (summary["reports"], summary["duplicate"] > 0) == (40_000, True)
    days = {
        (row["key"], row["window_start"][:10])
        for row in rows(tmp_path / "first/apps/estimates.csv")
    }
    assert days == {("old", "2024-01-01"), ("old", "2024-01-02")}

    cli("discover 2.json first/tally.avro new --top 1 -o out")
    for metric, value, truth in (
        ("browser", "Safari", 10_000),
        ("latency", "mean", 200),
        ("apps", "maps", 60_000),
        ("page", "(no value)", 20_000),
        ("crash", "ab", 60_000),
    ):
        (row,) = [
            it for it in rows(tmp_path / "out" / metric / "estimates.csv") if it["value"] == value
        ]
        assert abs(float(row["estimate"]) - truth) < 4.5 * float(row["std_error"]) < truth / 2
    assert len(list((tmp_path / "out/browser").glob("tally*.avro"))) == 2
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert (page.count("<html"), page.count('class="part"')) == (1, 7)


def test_a_stream_goes_on_under_a_later_version(tmp_path):
    old = make(tmp_path)
    new = make(tmp_path, BUDGET + GROWN + LATENCY, old)
    columns, stored, sent = {"browser": ["Safari"] * 100, "latency": [5] * 100}, None, []
    for number, spec in enumerate([old, new]):
        parts = Topic("", "reports"), ldp.Windows("1d"), ldp.Tally.estimate, str(tmp_path / "out")
        job = StreamJob(spec, *parts, deduplicate=True)
        state = OpenWindows.from_bytes(job, stored, "state") if stored else OpenWindows(job)
        sent += messages(spec, columns, number)
        reports = wire.decode_messages(spec, [*sent, b"", bytes(50)]).reports
        state.add(Reading(Cursor(0, 3, number * DAY), [(KeyEpoch(None, 0), reports)], True))
        lines, stored = list(state.publish_closed()), state.to_bytes()
    assert "200 reports, 4 rejected, 100 duplicate, simulation" in lines[0]
    assert rows(tmp_path / "out/19700101T000000Z/browser/estimates.csv")[0]["window_start"]
