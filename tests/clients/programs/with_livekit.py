"""LiveKit's OpenAI plug-in, given only an address and a key. Prints what it got, as JSON."""

import asyncio
import json
import sys
import wave

from livekit import rtc
from livekit.agents import APIConnectOptions, function_tool, llm, stt, utils
from livekit.plugins import openai

URL, KEY, RECORDING = sys.argv[1:]
SERVER = {"base_url": URL, "api_key": KEY}
ONE_TRY = APIConnectOptions(max_retry=0, timeout=300)  # so that no retry hides a failure


@function_tool
async def turn_on(room: str) -> str:
    """Turn on the light in a room."""
    return "done"


def frames():
    with wave.open(RECORDING) as sound:
        rate = sound.getframerate()
        while data := sound.readframes(rate // 20):
            yield rtc.AudioFrame(data, rate, 1, len(data) // 2)


async def hear_live(**settings):
    async with openai.STT(**SERVER, **settings) as service, service.stream() as stream:
        for frame in frames():
            stream.push_frame(frame)
            await asyncio.sleep(frame.duration)
        async for event in stream:
            if event.type == stt.SpeechEventType.FINAL_TRANSCRIPT:
                return event.alternatives[0].text
    return None


async def chat(context, **settings):
    return (
        await openai.LLM(**SERVER)
        .chat(chat_ctx=context, conn_options=ONE_TRY, **settings)
        .collect()
    )


def asking(question):
    context = llm.ChatContext()
    context.add_message(role="user", content=question)
    return context


async def main():
    found = {}
    async with utils.http_context.open():
        heard = await openai.STT(**SERVER).recognize(list(frames()), conn_options=ONE_TRY)
        found["recording"] = heard.alternatives[0].text
        found["server_turns"] = await hear_live(use_realtime=True)
        found["own_commits"] = await hear_live(model="gpt-realtime-whisper")
        found["answer"] = (await chat(asking("What is the capital of France?"))).text
        command = asking("Turn on the light in the kitchen.")
        calls = (await chat(command, tools=[turn_on], tool_choice="required")).tool_calls
        found["calls"] = [[call.name, json.loads(call.arguments)] for call in calls]
    print(json.dumps(found))


asyncio.run(main())
