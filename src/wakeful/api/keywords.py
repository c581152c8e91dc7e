"""The recognisers' declared options, as the keywords of `Transcriber`'s methods."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from wakeful.declarations import Declaration
from wakeful.errors import OptionError
from wakeful.recognizers.options import declared_options, parse_options
from wakeful.speech.known_speakers import KnownSpeaker, read_known_speakers
from wakeful.speech.options import Options
from wakeful.speech.term_lists import names_a_file, parse_terms, read_terms

_Method = TypeVar("_Method", bound=Callable[..., object])

# The keywords of faster-whisper that we do not have, each with what to do here.
_FROM_FASTER_WHISPER = {
    "model_size_or_path": "use model",
    "compute_type": "use precision, such as 'int8' or 'f32'",
    "cpu_threads": "use threads",
    "download_root": "use download_dir",
    "device_index": "name the GPU in device, such as 'torch:cuda:1'",
    "num_workers": "leave it out: several threads may share one Transcriber",
    "local_files_only": "leave it out: a model that has been downloaded needs no network",
    "batch_size": "give batch_size to Transcriber()",
    "vad_filter": "use vad, which is on by default",
    "vad_parameters": "use vad_threshold",
    "log_prob_threshold": "use logprob_threshold",
    "log_progress": "use progress, which takes a function",
    "hotwords": "use vocabulary, which takes a list of terms",
    "prefix": "use initial_prompt",
    "repetition_penalty": "use no_repeat_ngram_size; loops are detected and cut short anyway",
    "max_new_tokens": "leave it out: loops are detected and cut short",
    "chunk_length": "leave it out: windows are cut at pauses",
    "max_initial_timestamp": "leave it out: windows are cut at pauses",
    "prompt_reset_on_temperature": "leave it out: a doubtful window passes no text on",
    "language_detection_threshold": "leave it out: detection reads on until it is sure",
    "language_detection_segments": "leave it out: detection reads on until it is sure",
}


def _refuse_faster_whisper_keywords(names: Iterable[str]) -> None:
    for name in sorted(names):
        if advice := _FROM_FASTER_WHISPER.get(name):
            raise OptionError(f"{name} is faster-whisper's; {advice}")


def explains_faster_whisper(method: _Method) -> _Method:
    """For a method with no `**options`, where Python's own error would give no advice."""
    own = inspect.signature(method).parameters

    @wraps(method)
    def call(*arguments: object, **keywords: object) -> object:
        _refuse_faster_whisper_keywords(keywords.keys() - own)
        return method(*arguments, **keywords)

    return cast(_Method, call)


def parse_keywords(given: Mapping[str, Any], kind: type[Options]) -> Options:
    """Files are read here and not with the other options, which a daemon's clients also give."""
    _refuse_faster_whisper_keywords(given.keys() - declared_options())
    terms = given.get("vocabulary", ())
    if names_a_file(terms):
        terms = read_terms(Path(terms))
    elif isinstance(terms, str):
        terms = parse_terms(terms, "the vocabulary")
    known = read_known_speakers(given.get("known_speakers"))
    return parse_options({**given, "vocabulary": terms, "known_speakers": known}, kind)


def takes_options(only_live: bool = False) -> Callable[[_Method], _Method]:
    """Show each option in the signature of a method that takes `**options`, and in any "Args:".

    Editors and type checkers read the same from `wakeful/__init__.pyi`, which is made from these.
    """

    def decorate(method: Any) -> Any:
        signature, options = inspect.signature(method), declared_options(only_live).values()
        *own, _ = signature.parameters.values()
        added = [_keyword(each) for each in options if each.name not in signature.parameters]
        method.__signature__ = signature.replace(parameters=[*own, *added])
        method.__doc__ = inspect.getdoc(method) or ""
        if "Args:" in method.__doc__:
            method.__doc__ += "".join(f"\n    {each.name}: {each.help}" for each in options)
        return method

    return decorate


def _keyword(option: Declaration) -> inspect.Parameter:
    accepted = option.annotation
    if option.kind is KnownSpeaker:
        accepted = "Mapping[str, AudioSource] | tuple[()] | None"
    elif option.is_tuple:  # one item, several, or a text with commas between them
        accepted = option.kind | Iterable[option.kind] | str | None  # type: ignore[name-defined]
    if option.metavar == "FILE":
        accepted |= os.PathLike[str]
    return inspect.Parameter(
        option.name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=accepted
    )
