"""Sets and crosstabs in the commands and the transforms. At epsilon 20, counts are near exact."""

import json
from pathlib import Path

import apache_beam as beam
import pandas as pd
import pytest
from apache_beam.testing.util import assert_that, equal_to

import beam_ldp as ldp
from tests.support.in_process import pipeline

ROWS = """time,user,Web site,system
2024-05-01 09:00,ann,a,iOS
2024-05-01 09:10,bob,a,Android
2024-05-01 09:20,ann,b,iOS
2024-05-01 09:30,ann,a,iOS
2024-05-01 09:40,cat,,
2024-05-01 09:50,,b,Android
2024-05-02 09:00,bob,b,Android
"""
SET = "--mechanism set --epsilon 20 --set max_items=2"
SITE = "--column", Path("web site")


@pytest.fixture(autouse=True)
def table(tmp_path):
    (tmp_path / "t.csv").write_text(ROWS)
    return tmp_path / "t.csv"


def test_a_set_is_gathered_from_a_users_rows(cli):
    run = cli("simulate t.csv", SET, *SITE, "--user-column user -o out --seed 1")
    assert "the user is empty in 1 row" in run.err
    truth = pd.read_csv("out/estimates.csv", index_col="value")["truth"]
    assert truth.to_dict() == {"a": 2, "b": 2, "(other)": 0}
    cli("spec", SET, *SITE, "--domain t.csv -o spec.json")
    cli("randomise spec.json t.csv", *SITE, "--user-column user --time-column time -o r.avro")
    cli("estimate spec.json r.avro --window 1d -o days")
    groups = json.loads(Path("days/summary.json").read_text())["groups"]
    assert [group["reports"] for group in groups] == [3, 1]
    assert "--user-column" in cli.refuses("randomise spec.json t.csv", *SITE, "-o none.avro")


def test_a_crosstab_has_a_column_for_each_attribute(cli):
    options = "--mechanism crosstab --epsilon 20 --set optional=true", *SITE, "--column system"
    cli("spec", *options, "--domain t.csv -o spec.json")
    cli("randomise spec.json t.csv --column SYSTEM", *SITE, "--time-column time -o r.avro --seed 1")
    cli("estimate spec.json r.avro --window 1d -o days")
    rows = pd.read_csv("days/estimates.csv")
    assert list(rows)[:3] == ["web_site", "system", "estimate"]
    counts = rows.groupby(["web_site", "system"])["estimate"].sum().round()
    assert (counts["a", "iOS"], counts["b", "Android"], counts["(no value)"].item()) == (2, 2, 1)
    assert "Users with a / iOS" in Path("days/report.html").read_text(encoding="utf-8")
    cli("simulate t.csv", *options, "-o out --seed 1")
    rows = pd.read_csv("out/estimates.csv")
    assert (rows["estimate"].round() == rows["truth"]).all()
    assert "--column for each" in cli.refuses("simulate t.csv", *options[:-1], "-o one")


def test_plans_and_audits(cli):
    crowd = "--users 500000 --epsilon 4 -o spec.json"
    for options in (
        ("--mechanism set --set max_items=2 --domain-size 9",),
        ("--mechanism crosstab --domain t.csv --column user --column system",),
    ):
        cli("plan", *options, crowd)
        assert 2 < ldp.audit(ldp.load_spec("spec.json"), trials=2000, seed=1).lower_bound <= 4
    assert "max_items" in cli.refuses("plan --mechanism set --domain-size 9", crowd)
    run = cli("plan --mechanism pem --domain-size 10000 --value-bytes 80 --json", crowd)
    assert 0.01 < json.loads(run.out)[0]["discoverable_share"] < 0.02
    spec = ldp.load_spec("spec.json")
    assert (spec.max_length, spec.advice) == (80, None)


def test_transforms_take_tables_and_keyed_values(table):
    sets = ldp.ValueSet(epsilon=20, domain=["a", "b"], max_items=2)
    cross = ldp.CrossTab(epsilon=20, domains={"site": ["a"], "system": ["iOS"]})
    with pipeline() as root:
        rows = root | ldp.ReadTable(table, {"user": "user", "value": "web site"})
        counted = rows | ldp.Randomise(sets, seed=1) | ldp.EstimateFrequencies(sets)
        assert_that(counted | "Users" >> beam.Map(lambda it: it.n), equal_to([3]), "Sets")
        rows = root | ldp.ReadTable(table, {"site": "web site", "system": "system"})
        counted = rows | ldp.Randomise(cross, seed=1) | ldp.EstimateFrequencies(cross)
        cells = counted | "Cells" >> beam.Map(lambda it: it.estimate.round().tolist())
        assert_that(cells, equal_to([[2, 1, 1, 3]]), "Table")
        keyed = root | beam.Create([("NZ", {"a", "b"}), ("NZ", ()), ("FR", [{"a"}, {"b"}, None])])
        keyed |= ldp.Randomise(sets, per_key=True)
        keyed |= ldp.EstimateFrequencies(sets, per_key=True)
        users = keyed | beam.MapTuple(lambda key, it: (key, it.n))
        assert_that(users, equal_to([("NZ", 2), ("FR", 3)]), "Keys")
