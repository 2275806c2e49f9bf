# One image for Dataflow's workers and for the Flex Template's launcher. From the project's root:
#   docker build -f runners/dataflow/Dockerfile -t IMAGE .
# The versions of Python and Beam must be those of the machine that submits the job.
ARG PYTHON=3.11
ARG BEAM=2.79.0

FROM python:${PYTHON}-slim AS wheel
COPY pyproject.toml setup.py README.md LICENSE /source/
COPY beam_ldp /source/beam_ldp
COPY pipelines /source/pipelines
RUN pip wheel --no-deps --wheel-dir /wheel /source

FROM apache/beam_python${PYTHON}_sdk:${BEAM}
ARG BEAM
COPY --from=wheel /wheel /wheel
RUN pip install --no-cache-dir "apache-beam==${BEAM}" "$(ls /wheel/*.whl)[gcp]"
COPY --from=gcr.io/dataflow-templates-base/python311-template-launcher-base:latest \
    /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher
COPY runners/dataflow/launch.py /template/launch.py
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/launch.py
# The entry point stays Beam's, which workers need. Dataflow overrides it to run the launcher.
