"""A pool that starts a worker process whenever a job server asks for one.

python -m runners.portable.workers PORT

A worker begins as it would in Beam's container, with the job's options. It is forked from a process
that has imported the large libraries, but not beam-ldp, which saves seconds for each pipeline.
"""

import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from apache_beam.portability.api import beam_fn_api_pb2 as messages
from apache_beam.portability.api import beam_fn_api_pb2_grpc as services
from apache_beam.portability.api import beam_provision_api_pb2, beam_provision_api_pb2_grpc
from apache_beam.runners.worker import sdk_worker_main
from google.protobuf import json_format

from ..servers import HOST
from . import faults

_FORKS = multiprocessing.get_context("forkserver")
_LIBRARIES = [
    "apache_beam.runners.worker.sdk_worker_main",
    "numba",
    "opendp.prelude",
    "pandas",
    "scipy.stats",
]


class Pool(services.BeamFnExternalWorkerPoolServicer):
    def __init__(self) -> None:
        self._workers: dict[str, Any] = {}

    def StartWorker(self, request: Any, context: Any) -> Any:
        worker = _FORKS.Process(target=_work, args=[request.SerializeToString()])
        worker.start()
        self._workers[request.worker_id] = worker
        return messages.StartWorkerResponse()

    def StopWorker(self, request: Any, context: Any) -> Any:
        if worker := self._workers.pop(request.worker_id, None):
            worker.kill()
            worker.join()
        return messages.StopWorkerResponse()


def _work(serialised_request: bytes) -> None:
    request = messages.StartWorkerRequest.FromString(serialised_request)
    with grpc.insecure_channel(request.provision_endpoint.url) as channel:
        provided = beam_provision_api_pb2_grpc.ProvisionServiceStub(channel).GetProvisionInfo(
            beam_provision_api_pb2.GetProvisionInfoRequest(),
            metadata=[("worker_id", request.worker_id)],
        )
    options = provided.info.pipeline_options
    os.environ["WORKER_ID"] = request.worker_id
    os.environ["CONTROL_API_SERVICE_DESCRIPTOR"] = str(request.control_endpoint)
    os.environ["PIPELINE_OPTIONS"] = json_format.MessageToJson(options)
    faults.inject(json_format.MessageToDict(options).get("beam:option:experiments:v1") or [])
    sdk_worker_main.main([])


if __name__ == "__main__":
    _FORKS.set_forkserver_preload(_LIBRARIES)
    server = grpc.server(ThreadPoolExecutor())
    services.add_BeamFnExternalWorkerPoolServicer_to_server(Pool(), server)
    server.add_insecure_port(f"{HOST}:{sys.argv[1]}")
    server.start()
    server.wait_for_termination()
