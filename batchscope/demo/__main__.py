"""The producer of `./dev demo --kafka`. It sends the made-up day to the Kafka that the settings name."""

from batchscope import demo
from batchscope.runtime import logs, settings, telemetry

loaded = settings.load()
logs.configure(loaded.log_level, loaded.log_format)
logs.once(f"Reads a made-up day of the cluster {demo.CLUSTER}. Writes to Kafka at {loaded.kafka}.")
demo.publish(loaded)
logs.once(f"Done: {telemetry.summary()}.")
