"""What a newcomer to numbers and collections gets wrong, and what they are told."""

import pytest

import beam_ldp as ldp
from tests.support.collection import BROWSER, make


def test_a_period_without_a_unit_is_refused(tmp_path):
    with pytest.raises(ldp.InputError, match=r"period must be .* 1h or 7d"):
        make(tmp_path, "epsilon = 4\nperiod = 1\n" + BROWSER)


@pytest.mark.parametrize(("zone", "move"), [("+09:00", "9h later"), ("-05:00", "5h earlier")])
def test_windows_that_would_cut_a_period_are_told_the_nearest_start(tmp_path, zone, move):
    with pytest.raises(ldp.InputError, match=f"Align them {move}, or .* a shorter period"):
        ldp.Windows("7d", align=f"2024-01-01T00:00{zone}").require_fit(make(tmp_path))


def test_an_audit_of_a_collection_says_how_to_take_one_metric(cli, tmp_path):
    make(tmp_path).save("collection.json")
    assert "metrics[NAME].save" in cli.refuses("audit collection.json")


def test_versions_outside_a_collection_are_pointed_to_one():
    old, new = (ldp.Mean(epsilon=1, low=0, high=high, metric="wait") for high in (5, 9))
    with pytest.raises(ldp.InputError, match="Only a collection combines"):
        ldp.Tally(new).add(old.randomise([1]))


@pytest.mark.parametrize(("last", "is_noted"), [("Total,40.3", True), ("d,40.4", False)])
def test_a_total_that_is_labelled_in_another_column_is_noted(cli, tmp_path, last, is_noted):
    (tmp_path / "t.csv").write_text(f"name,ms\na,-10.1\nb,20.2\nc,30.2\n{last}\n")
    ldp.Mean(epsilon=1, low=-20, high=100).save("spec.json")
    notes = cli("randomise spec.json t.csv --column ms -o reports.avro").err
    assert ("row 5: the value is the sum of all the others" in notes) == is_noted


def test_a_plan_does_not_advise_the_weights_that_it_uses(caplog):
    ldp.plan(domain=9, users=1000, epsilon=4, mechanisms=["pem"], settings={"max_length": 41})
    assert "by-length" not in caplog.text
