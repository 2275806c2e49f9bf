"""Where a job runs: a Beam runner, the local stream, Kafka or PyFlink."""
