"""What Prometheus is told. No label holds anything that a client chose."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_BUCKETS = 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600


class Metrics:
    def __init__(self) -> None:
        self.registry = held = CollectorRegistry()
        ProcessCollector(registry=held)
        self.requests = Counter(
            "wakeful_requests",
            "Requests; status 499 is a client that left",
            ["route", "status"],
            registry=held,
        )
        self.seconds = Histogram(
            "wakeful_request_seconds",
            "Time to the last byte",
            ["route"],
            buckets=_BUCKETS,
            registry=held,
        )
        self.audio = Counter("wakeful_audio_seconds", "Audio that was heard", registry=held)
        self.tokens = Counter("wakeful_tokens", "Tokens", ["model", "kind"], registry=held)
        self.in_flight = Gauge(
            "wakeful_in_flight", "Requests and live sessions", ["kind"], registry=held
        )
        self.heavy = Gauge("wakeful_heavy_loaded", "Whether the heavy model is", registry=held)
