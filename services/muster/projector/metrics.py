"""What the projector tells Prometheus."""

from muster.telemetry.metrics import counter, gauge, histogram

POSITION = gauge("projector_position", "The sequence number of the last event in the views.")
LAG = gauge("projector_lag_offsets", "Offsets of the log that the views have not reached.")
BATCH_SECONDS = histogram("projector_batch_seconds", "The time to apply and commit one batch.")
EVENTS = counter("projector_events", "Events that this projector applied, those of a rebuild included.")
