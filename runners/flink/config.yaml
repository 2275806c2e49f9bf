# A small cluster on loopback. servers.py adds ports and folders to this, and to Flink's defaults.
jobmanager.rpc.address: 127.0.0.1
jobmanager.bind-host: 127.0.0.1
taskmanager.host: 127.0.0.1
taskmanager.bind-host: 127.0.0.1
rest.address: 127.0.0.1
rest.bind-address: 127.0.0.1
web.submit.enable: false

jobmanager.memory.process.size: 900m
taskmanager.memory.process.size: 1600m
taskmanager.numberOfTaskSlots: 2
taskmanager.load-balance.mode: SLOTS
parallelism.default: 2
execution.batch.adaptive.auto-parallelism.enabled: false

# Flink restarts no batch job, and takes no checkpoint, unless it is told to.
restart-strategy.type: exponential-delay
restart-strategy.exponential-delay.attempts-before-reset-backoff: 4
restart-strategy.exponential-delay.reset-backoff-threshold: 2 min
execution.checkpointing.interval: 2 s
execution.checkpointing.externalized-checkpoint-retention: RETAIN_ON_CANCELLATION
# Notice a dead TaskManager in seconds.
heartbeat.interval: 1 s
heartbeat.timeout: 30 s
