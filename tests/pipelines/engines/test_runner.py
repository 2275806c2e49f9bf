"""What a command does when a runner in another process fails, or the user stops waiting for it."""

import logging
from unittest.mock import Mock

import apache_beam as beam
import pytest
from beam_ldp_pipelines.engines.runner import Engine, running

import beam_ldp as ldp


@pytest.fixture
def submit(monkeypatch):
    monkeypatch.setattr(beam.Pipeline, "run", submit := Mock())
    return submit


def run(streaming=False):
    with running(Engine("PortableRunner"), streaming):
        pass


def test_a_failed_job_gets_one_line(submit, caplog):
    def fail():
        logging.error("Traceback")
        raise RuntimeError("Traceback\n  File\nNo module named beam_ldp\n")

    submit.return_value.wait_until_finish = fail
    with pytest.raises(ldp.InputError, match=r"^The job failed on the runner: No module named"):
        run()
    assert "Traceback" not in caplog.text


def test_a_job_server_that_does_not_answer_gets_one_line(submit):
    submit.side_effect = TimeoutError()
    with pytest.raises(ldp.InputError, match="did not take the job: TimeoutError"):
        run()


@pytest.mark.parametrize("streaming", [False, True])
def test_ctrl_c_cancels_a_batch_but_not_a_stream(streaming, submit):
    submit.return_value.wait_until_finish.side_effect = KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt):
        run(streaming)
    assert submit.return_value.cancel.called != streaming
