"""A client's JSON is read leniently, and a fault in it names its field and its cause."""

import pytest

from wakeful.server.openai.realtime_settings import ResponseSettings, SessionSettings
from wakeful.server.refusals import RefusalError

DIALOGUE = SessionSettings().updated({"type": "realtime"}, is_beta=False)


def with_input(settings=DIALOGUE, **given):
    return settings.updated({"audio": {"input": given}}, is_beta=False)


def test_nulls_empty_choices_and_unknown_fields_change_nothing():
    detection = {"type": None, "threshold": None, "eagerness": "", "\ud800": 1}
    settings = with_input(format={}, transcription=None, turn_detection=detection, unknown=[])
    assert settings.to_json() == DIALOGUE.to_json()
    response = ResponseSettings(instructions="Be brief.", effort="low")
    given = {"instructions": None, "audio": {"output": None}, "reasoning": {"summary": "auto"}}
    assert response.updated(given | {"output_modalities": [], "voice": "beta's"}) == response


def test_a_null_inside_a_schema_is_kept():
    tool = {"name": "f", "parameters": {"properties": {"a": {"const": None}}}}
    assert ResponseSettings().updated({"tools": [tool]}).tools == [tool]


def test_a_transcription_field_stays_until_it_is_null():
    settings = with_input(transcription={"language": "de", "prompt": "Hallo"})
    options = with_input(settings, transcription={"prompt": None}).transcription.options(True)
    assert (options.language, options.initial_prompt) == ("de", None)


@pytest.mark.parametrize(
    ("given", "param", "message"),
    [
        ({"format": {"type": "\ud800"}}, "format", "format.type must be one of audio/pcm, "),
        ({"transcription": []}, "transcription", "transcription must be an object, not []"),
        ({"transcription": {"keywords": [1]}}, "keywords", "a list in which each item is text"),
        ({"turn_detection": {"threshold": 2}}, "threshold", "a number from 0 to 1, not 2"),
        ({"turn_detection": {"silence_duration_ms": True}}, "silence_duration_ms", "whole number"),
        ({"turn_detection": {"create_response": "no"}}, "create_response", "true or false"),
    ],
)
def test_a_fault_names_its_field_and_its_cause(given, param, message):
    with pytest.raises(RefusalError) as refusal:
        with_input(**given)
    error = refusal.value
    assert (error.status, error.code, error.param) == (400, "invalid_value", param)
    assert message in str(error)
