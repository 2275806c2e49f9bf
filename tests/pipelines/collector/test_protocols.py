"""Python devices that take part over HTTP in the protocols that have more than one step."""

import time
from pathlib import Path

import pytest

import beam_ldp as ldp
from beam_ldp.federated.round_sum import load_sum
from beam_ldp.federated.shares import ROLES
from tests.support.collector import serving
from tests.support.federation import VALUES, Deployment
from tests.support.in_process import pipeline


@pytest.mark.parametrize(
    ("users", "epochs"), [(20, 1), pytest.param(300, 4, marks=pytest.mark.web)]
)
def test_threshs_loop_closes_over_http(users, epochs, cli):
    times = {"start": "2025-01-01", "epoch_seconds": 86_400}
    ldp.EvolvingSpec(epsilon=8, epochs=epochs, method="thresh", **times).save("spec.json")
    with serving("spec.json", "in", bulletins="bulletins") as collector:
        Path("fetched.json").write_bytes(collector.get("/spec"))
        spec = ldp.load_spec("fetched.json")
        devices = [ldp.EvolvingClient.enrol(spec, f"{i}.state", seed=i) for i in range(users)]

        def fetched(epoch):
            for _ in range(100):
                if (bulletin := ldp.Bulletin.from_bytes(collector.get("/bulletin"))).epoch == epoch:
                    return bulletin
                time.sleep(0.05)
            raise TimeoutError

        expected = spec.first_bulletin()
        for epoch in range(1, epochs + 2):
            bulletin = fetched(epoch)
            for device in devices if epoch <= epochs else ():
                device.observe(epoch, [1])
            answers = list(filter(None, (device.respond(bulletin) for device in devices)))
            if answers:
                assert collector.post(b"".join(answers))[1]["accepted"] == len(answers)
            with pipeline() as p:
                reports = p | ldp.ReadReports("in", spec, timestamps=False)
                _ = reports | ldp.TrackStatistic(spec, "bulletins", through=epoch)
            expected = spec.advance(expected, answers)
            assert fetched(epoch + 1).to_bytes() == expected.to_bytes()
    assert any("updated" in path.read_text() for path in Path("bulletins").iterdir())


def test_a_round_of_the_secure_sum_runs_over_http(cli, tmp_path):
    Deployment(tmp_path, epsilon=20, width=256).spec.save("spec.json")
    assert "--role leader" in cli.refuses("serve spec.json --to in --port 0")
    with (
        serving("spec.json", "to-leader", role="leader") as leader,
        serving("spec.json", "to-helper", role="helper") as helper,
    ):
        Path("fetched.json").write_bytes(leader.get("/spec"))
        spec = ldp.load_spec("fetched.json")
        for number, value in enumerate(VALUES):
            messages = ldp.FederatedClient(spec, f"device-{number}").report(value, round=1)
            assert leader.post(messages[0])[0] == helper.post(messages[1])[0] == 200
        assert leader.post(messages[1])[0] == 422
        assert helper.post(messages[1])[0] == 200
    assert len(list(Path("to-leader").iterdir())) == len(VALUES)  # No file was replaced.
    for role in ROLES:
        cli(f"secure-sum receive spec.json {role} to-{role} --round 1 -o {role}.ids")
    for role in ROLES:
        cli(f"secure-sum answer spec.json {role} leader.ids helper.ids -o {role}.sum")
    result = spec.estimate(["leader.sum", "helper.sum"], ["a", "b"])
    # Seven standard deviations of one row's noise, which fails less than once in a billion.
    assert result.estimate == pytest.approx([10, 5], abs=7 * 2**0.5 * spec.sigma)
    assert load_sum("leader.sum").clients == len(VALUES)
