"""What an editor and a type checker make of the package. These need the `dev` extra."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import wakeful
from support import stub
from wakeful.recognizers.options import declared_options

SOURCE = Path(wakeful.__file__).parents[1]
START = "import wakeful\nears = wakeful.Transcriber()\nresult = ears.transcribe('a.wav')\n"


def test_the_stub_is_current():
    assert stub.PATH.read_text("utf-8") == stub.stub(), "run python tests/support/stub.py"


def test_help_shows_and_describes_every_option():
    method = wakeful.Transcriber.transcribe
    parameters = inspect.signature(method).parameters
    for name, declared in declared_options().items():
        assert parameters[name].default == declared.default
        assert f"{name}: {declared.help}" in method.__doc__


def test_no_module_passes_its_locals_or_a_dictionary_of_flags():
    pattern = re.compile(r"\blocals\(\)|\bflags\[\"|\*\*(flags|options): Any")
    sources = (SOURCE / "wakeful").rglob("*.py")
    assert [path.name for path in sources if pattern.search(path.read_text("utf-8"))] == []


@pytest.mark.dev
@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("wakeful.", set(wakeful.__all__)),
        ("wakeful.Transcriber(", {"precision=", "batch_size="}),
        ("ears.", {"transcribe", "stream", "listen", "detect_language", "close"}),
        ("ears.transcribe('a.wav', ", {f"{name}=" for name in declared_options()}),
        ("ears.stream('a.wav', ", {"beam_size=", "progress="}),
        ("ears.transcribe_many([], ", {"language=", "vad="}),
        ("ears.listen([], ", {"initial_prompt=", "sample_rate="}),
        ("result.", {"text", "segments", "format", "save"}),
        ("result.segments[0].words[0].", {"start", "probability"}),
        ("result.save('a.srt', ", {"subtitle_style="}),
        ("for event in ears.listen([]): event.", {"type", "committed", "text"}),
        ("with wakeful.Transcriber() as held: held.", {"transcribe"}),
        ("wakeful.LanguageModel().chat('a', ", {"top_k=", "json_schema="}),
        ("with wakeful.Voice() as voice: voice.", {"speak"}),
        ("wakeful.Voice().", {"speak", "stream", "save", "sample_rate"}),
    ],
)
def test_jedi_completes(typed, expected, tmp_path):
    import jedi

    project = jedi.Project(tmp_path, added_sys_path=[str(SOURCE)])
    script = jedi.Script(START + typed, project=project, environment=jedi.InterpreterEnvironment())
    assert expected <= {completion.name for completion in script.complete()}


RIGHT = """\
import pathlib
import numpy as np
ears.transcribe(np.zeros((9, 2), np.int16), "en", beam_size=5, temperature=0, languages=["de"])
ears.transcribe(b"", vocabulary=pathlib.Path("a.txt"), clip_timestamps="0,9", patience=None)
text: str = result.format("srt", subtitle_style="broadcast")
code, probability = ears.detect_language("a.wav")
for event in ears.listen([np.zeros(9, np.float32)]):
    if event.type == "final":
        text = event.text
with wakeful.Voice() as voice, wakeful.LanguageModel() as model, wakeful.Transcriber() as held:
    held.transcribe(voice.speak("".join(model.chat("a"))), sample_rate=voice.sample_rate, seed=1)
"""
WRONG = [
    "ears.transcribe('a.wav', beam_sise=5)",
    "ears.transcribe('a.wav', beam_size='5')",
    "ears.stream('a.wav', vad_filter=True)",
    "ears.transcribe_many([], languge='en')",
    "ears.listen([], beam_size=5)",
    "next(ears.listen([])).text",
    "result.format('srt', subtitle_style='brodcast')",
    "wakeful.Transcriber(compute_type='int8')",
    "wakeful.LanguageModel().chat('a', max_token=5)",
    "wakeful.Voice().speak('a', sped=2)",
    "wakeful.Transcribor()",
]


@pytest.mark.dev
def test_mypy_rejects_just_the_mistakes(tmp_path):
    lines = [*(START + RIGHT).splitlines(), *WRONG]
    (tmp_path / "program.py").write_text("\n".join(lines))
    is_installed = "site-packages" in SOURCE.parts  # and then mypy finds it by itself
    report = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "program.py"],
        cwd=tmp_path,
        env=os.environ | ({} if is_installed else {"MYPYPATH": str(SOURCE)}),
        capture_output=True,
        text=True,
    ).stdout
    rejected = {lines[int(n) - 1] for n in re.findall(r"^program.py:(\d+): error", report, re.M)}
    assert rejected == set(WRONG), report
