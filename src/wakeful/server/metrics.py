"""What Prometheus is told. No label holds anything that a client chose."""

from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_BUCKETS = 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        ours: dict[str, Any] = {"namespace": "wakeful", "registry": self.registry}
        self.requests = Counter(
            "requests", "Requests; status 499 is a client that left", ["route", "status"], **ours
        )
        self.seconds = Histogram(
            "request_seconds", "Time to the last byte", ["route"], buckets=_BUCKETS, **ours
        )
        self.audio = Counter("audio_seconds", "Audio that was heard", **ours)
        self.tokens = Counter("tokens", "Tokens", ["model", "kind"], **ours)
        self.in_flight = Gauge("in_flight", "Requests and live sessions", ["kind"], **ours)
        self.heavy = Gauge("heavy_loaded", "Whether the heavy model is", **ours)
