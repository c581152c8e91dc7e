"""Home Assistant's core, with its `wyoming` and `llama_cpp` integrations set up by their flows.

Nothing that discovers or reports is loaded. Prints what it got, as JSON.
"""

import asyncio
import json
import sys
import wave
from pathlib import Path

from homeassistant import auth, bootstrap, config_entries, core, loader
from homeassistant.components import conversation, stt
from homeassistant.components.homeassistant.exposed_entities import async_expose_entity
from homeassistant.core_config import async_process_ha_core_config
from homeassistant.helpers import chat_session, entity_registry
from homeassistant.setup import async_setup_component

URL, KEY, RECORDING, OWN_PORT, WYOMING_PORT = sys.argv[1:]
LIGHT = "input_boolean.kitchen_light"
MAX_TRIES = 40  # it samples with no seed, and a small model may answer in words alone
CONFIG = {
    "http": {"server_host": ["127.0.0.1"], "server_port": int(OWN_PORT)},
    "input_boolean": {"kitchen_light": {"name": "Kitchen light"}},
}


async def started():
    hass = core.HomeAssistant(str(Path.cwd()))
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, CONFIG)
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    await async_process_ha_core_config(hass, {})
    for domain in ("homeassistant", "input_boolean", "conversation"):
        assert await async_setup_component(hass, domain, CONFIG), domain
    hass.set_state(core.CoreState.running)
    async_expose_entity(hass, "conversation", LIGHT, True)
    return hass


async def set_up(hass, domain, **typed):
    """Fill in an integration's first form, and accept what the later ones suggest."""
    flows = hass.config_entries.flow
    step = await flows.async_init(domain, context={"source": "user"})
    while step["type"] == "form":
        step = await flows.async_configure(step["flow_id"], typed)
        assert not step.get("errors"), step
        fields = step["data_schema"].schema if step["type"] == "form" else ()
        typed = {str(field): field.description["suggested_value"] for field in fields}
    await hass.async_block_till_done()
    assert step["result"].state is config_entries.ConfigEntryState.LOADED, step
    return step["result"]


async def hear(hass):
    async def chunks():
        with wave.open(RECORDING) as sound:
            while data := sound.readframes(1024):
                yield data

    entity = stt.async_get_speech_to_text_entity(hass, "stt.wakeful")
    metadata = stt.SpeechMetadata("en", stt.AudioFormats.WAV, stt.AudioCodecs.PCM, 16, 16_000, 1)
    assert entity.check_metadata(metadata)
    return (await entity.async_process_audio_stream(metadata, chunks())).text


async def converse(hass, entry, text):
    """With this integration's agent: Wyoming offers one too."""
    own = entity_registry.async_entries_for_config_entry(
        entity_registry.async_get(hass), entry.entry_id
    )
    (agent,) = (entity.entity_id for entity in own if entity.domain == "conversation")
    context = core.Context()
    result = await conversation.async_converse(hass, text, None, context, agent_id=agent)
    with (
        chat_session.async_get_chat_session(
            hass, result.conversation_id, context=context
        ) as session,
        conversation.async_get_chat_log(hass, session) as log,
    ):
        turns = [turn.as_dict() for turn in log.content[1:]]
    return {"response": result.response.as_dict(), "turns": turns}


async def main():
    hass = await started()
    try:
        await set_up(hass, "wyoming", host="127.0.0.1", port=int(WYOMING_PORT))
        found = {"heard": await hear(hass)}
        entry = await set_up(hass, "llama_cpp", base_url=URL, api_key=KEY)
        (agent,) = entry.subentries.values()
        found |= {"model": agent.data["chat_model"], "streams": entry.data["streaming"]}
        for _ in range(MAX_TRIES):
            found |= await converse(hass, entry, "Turn on the kitchen light.")
            is_error = found["response"]["response_type"] == "error"
            if is_error or any(turn["role"] == "tool_result" for turn in found["turns"]):
                break
        found["light"] = hass.states.get(LIGHT).state
    finally:
        await hass.async_stop(force=True)
    print(json.dumps(found, default=str))


asyncio.run(main())
