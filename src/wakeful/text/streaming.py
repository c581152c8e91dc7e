"""Runs a generation as a `Reply` is read, and times it."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing

from wakeful.errors import warn
from wakeful.text.batcher import Batcher
from wakeful.text.jobs import Generation
from wakeful.text.reply import Aside, Piece, Reply, Summary


def stream_reply(
    batcher: Batcher,
    job: Generation,
    decode: Callable[[Iterator[int]], Generator[Piece | Aside, None, bool | None]],
    must_finish: bool = False,
) -> Reply[Piece]:
    """`decode` turns the tokens into parts, and returns whether a stop string ended them. If the
    reply `must_finish` to be of use, reaching its limit gives a warning."""
    # Nothing here refers to the reply, so dropping it ends the job with no cycle to collect.
    progress = _Progress(job)
    tokens = progress.follow(batcher, must_finish)

    def parts() -> Iterator[Piece | Aside]:
        if (yield from decode(tokens)):
            progress.finish_reason = "stop"

    return Reply(parts(), progress.summary, job.cancel, tokens.close)


def stream_tokens(batcher: Batcher, job: Generation) -> Reply[int]:
    return stream_reply(batcher, job, lambda tokens: (token for token in tokens))


class _Progress:
    def __init__(self, job: Generation) -> None:
        self._job, self._tokens = job, 0
        self._first_token_seconds: float | None = None
        self._decode_seconds = 0.0
        self.finish_reason: str | None = None

    def follow(self, batcher: Batcher, must_finish: bool) -> Generator[int, None, None]:
        job = self._job
        with closing(batcher.results(job)) as tokens:
            while True:
                start = time.perf_counter()
                token = next(tokens, None)
                if self._first_token_seconds is None:
                    self._first_token_seconds = time.perf_counter() - start
                elif token is not None:
                    self._decode_seconds += time.perf_counter() - start
                if token is None:
                    break
                self._tokens += 1
                yield token
        self.finish_reason = job.finish_reason
        if not job.has_ended and len(job.tokens) == batcher.engine.model.context:
            warn(f"the reply ends here because it fills the context of {job.limit:,} tokens")
        elif self.finish_reason == "length" and must_finish:
            warn(f"the reply ends here, unfinished, at its limit of {self._tokens:,} tokens")

    def summary(self) -> Summary:
        job, prefill, decode = self._job, self._first_token_seconds, self._decode_seconds
        cached = min(job.cached_tokens or 0, job.prompt_length)
        return Summary(
            finish_reason=self.finish_reason,
            prompt_tokens=job.prompt_length,
            cached_tokens=cached,
            generated_tokens=self._tokens,
            forced_tokens=job.forced_tokens,
            first_token_seconds=prefill,
            prefill_rate=(job.prompt_length - cached) / prefill if prefill else None,
            decode_rate=(self._tokens - 1) / decode if decode else None,
            devices=list(job.devices),
        )
