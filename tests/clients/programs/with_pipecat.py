"""Pipecat's OpenAI services, given only an address and a key. Prints what they got, as JSON."""

import asyncio
import json
import sys
import wave

from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.runner import PipelineRunner
from pipecat.pipeline.task import PipelineParams, PipelineTask
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.stt import OpenAIRealtimeSTTService, OpenAISTTService

URL, KEY, RECORDING = sys.argv[1:]
RATE = 16_000


class Collector(FrameProcessor):
    def __init__(self, last):
        super().__init__()
        self.seen, self._last, self.is_done = [], last, asyncio.Event()

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        self.seen.append(frame)
        if isinstance(frame, self._last):
            self.is_done.set()
        await self.push_frame(frame, direction)


async def through(service, given, last):
    """The frames that leave a service, up to the first of the type `last`."""
    errors, results = Collector(frames.ErrorFrame), Collector(last)
    task = PipelineTask(
        Pipeline([errors, service, results]), params=PipelineParams(audio_in_sample_rate=RATE)
    )
    running = asyncio.create_task(PipelineRunner(handle_sigint=False).run(task))
    for frame in given:
        await task.queue_frame(frame)
        await asyncio.sleep(0.05)
    waits = [asyncio.create_task(collector.is_done.wait()) for collector in (errors, results)]
    await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    await task.cancel()
    await running
    assert not errors.is_done.is_set(), errors.seen
    return results.seen


def utterance():
    yield frames.VADUserStartedSpeakingFrame()
    with wave.open(RECORDING) as sound:
        while data := sound.readframes(RATE // 20):
            yield frames.InputAudioRawFrame(data, RATE, 1)
    yield frames.VADUserStoppedSpeakingFrame()


async def hear(service):
    seen = await through(service, utterance(), frames.TranscriptionFrame)
    return next(frame.text for frame in seen if isinstance(frame, frames.TranscriptionFrame))


async def main():
    socket = f"{URL.replace('http', 'ws', 1)}/realtime"
    found = {
        "recording": await hear(OpenAISTTService(base_url=URL, api_key=KEY)),
        "live": await hear(OpenAIRealtimeSTTService(base_url=socket, api_key=KEY)),
    }
    context = LLMContext([{"role": "user", "content": "What is the capital of France?"}])
    service = OpenAILLMService(base_url=URL, api_key=KEY)
    seen = await through(service, [frames.LLMContextFrame(context)], frames.LLMFullResponseEndFrame)
    found["answer"] = "".join(
        frame.text for frame in seen if isinstance(frame, frames.LLMTextFrame)
    )
    print(json.dumps(found))


asyncio.run(main())
