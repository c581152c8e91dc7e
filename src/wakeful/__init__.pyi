# Made by tests/support/stub.py from the options' declarations.
# ruff: noqa: E501, I001, UP043
# fmt: off
from collections.abc import Generator, Iterable, Mapping
from os import PathLike
from typing import Any

from numpy.typing import NDArray

from wakeful.api import transcriber
from wakeful.api.transcriber import OnProgress
from wakeful.audio.source import AudioSource
from wakeful.speech.live.events import ListenEvent
from wakeful.api.language_model import LanguageModel as LanguageModel
from wakeful.api.voice import Voice as Voice
from wakeful.errors import AudioError as AudioError
from wakeful.errors import DeviceError as DeviceError
from wakeful.errors import ModelError as ModelError
from wakeful.errors import OptionError as OptionError
from wakeful.errors import StorageError as StorageError
from wakeful.errors import WakefulError as WakefulError
from wakeful.errors import WakefulWarning as WakefulWarning
from wakeful.speakers.turns import SpeakerTurn as SpeakerTurn
from wakeful.speech.live.events import Final as Final
from wakeful.speech.live.events import SpeechStarted as SpeechStarted
from wakeful.speech.live.events import SpeechStopped as SpeechStopped
from wakeful.speech.live.events import UntranscribedAudio as UntranscribedAudio
from wakeful.speech.live.events import Words as Words
from wakeful.speech.results import Segment as Segment
from wakeful.speech.results import Untranscribed as Untranscribed
from wakeful.speech.results import Word as Word
from wakeful.speech.transcript import Transcript as Transcript
from wakeful.text.reply import Reply as Reply

__version__: str

class Transcriber(transcriber.Transcriber):
    """A loaded speech model. Several threads may use one at the same time.

    Args:
        model: A short name such as "base" or "parakeet", a Hugging Face id, or a folder.
        device: "auto", "cpu", or one that `wakeful devices` lists.
        precision: "int8" (the CPU's default), "f16" (a GPU's), "f32", "bf16" or "bfp16".
        threads: By default, the performance cores that may be used. It never changes the text.
        decode_device: Where to decode; by default, where it is cheapest.
        batch_size: The windows that are decoded together. On the CPU it never changes the text.
        draft_model: A smaller model that proposes tokens. It never changes the text.
        speaker_model: A folder with the two networks that tell speakers apart. By default it is
            `WAKEFUL_SPEAKER_MODEL`, or they are downloaded when they are first needed.
        download_dir: Where downloaded models are kept.
    """

    def transcribe(  # type: ignore[override]
        self, audio: AudioSource, language: str | None = None, word_timestamps: bool = False, *, sample_rate: int | None = None, progress: OnProgress | None = None,
        languages: Iterable[str] | str | None = (),
        multilingual: bool = False,
        vocabulary: Iterable[str] | PathLike[str] | str | None = (),
        speakers: bool = False,
        speaker_count: int | None = None,
        known_speakers: Mapping[str, AudioSource] | tuple[()] | None = (),
        track: int | None = None,
        split_channels: bool = False,
        clip_timestamps: Iterable[float] | float | str | None = (),
        vad: bool = True,
        vad_threshold: float = 0.5,
        task: str = 'transcribe',
        without_timestamps: bool = False,
        prepend_punctuations: str = '"\'“‘¿¡([{-«「『（',
        append_punctuations: str = '"\'.。,，!！?？:：;；、”’)]}»」』）…',
        pooled_padding: bool | None = None,
        merged_rows: bool | None = None,
        initial_prompt: str | None = None,
        carry_initial_prompt: bool = False,
        condition_on_previous_text: bool = False,
        beam_size: int | None = None,
        patience: float | None = None,
        length_penalty: float | None = None,
        best_of: int = 5,
        seed: int = 0,
        temperature: Iterable[float] | float | str | None = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
        compression_ratio_threshold: float | None = 2.4,
        logprob_threshold: float | None = -1.0,
        no_speech_threshold: float | None = 0.6,
        hallucination_silence_threshold: float | None = None,
        suppress_tokens: Iterable[int] | int | str | None = (-1,),
        suppress_blank: bool = True,
        no_repeat_ngram_size: int = 0,
    ) -> Transcript:
        """Transcribe a recording.

        Args:
            audio: A path, a binary file, a file's bytes, or an array of float or int16 samples,
                which may be 2-D with the channels first or last.
            sample_rate: That of an array, and of any in `known_speakers`; by default 16,000.
                A file states its own.
            progress: Called now and then with the seconds that are done, and the recording's
                length or None.
            language: A code or an English name. Detected by default.
            languages: Allow only these, such as en,de; detected per utterance.
            multilingual: Detect any language per utterance.
            word_timestamps: Time each word.
            vocabulary: Names and jargon: a file with one to a line, or in Python also a list.
            speakers: Label who says what, and time each word.
            speaker_count: How many people speak; by default it is found.
            known_speakers: Name a person, from a recording of a few seconds of their voice.
            track: Which audio track, counted from 0.
            split_channels: One speaker per channel.
            clip_timestamps: Only these seconds: start,end,start,...
            vad: Find speech with voice activity detection (VAD).
            vad_threshold: The VAD probability above which audio counts as speech.
            task: transcribe, or translate into English.
            without_timestamps: One segment per window.
            prepend_punctuations: Marks that join the next word.
            append_punctuations: Marks that join the word before.
            pooled_padding: Make a short window cost what its length costs. On for int8.
            merged_rows: Merge the encoder's rows that are alike; on where it has been validated.
            initial_prompt: Text that every window follows.
            carry_initial_prompt: Keep the prompt ahead of previous text.
            condition_on_previous_text: Give each window the text before it. Slower: windows run in turn.
            beam_size: Search this many hypotheses. Greedy by default.
            patience: Finish this many times the beam's size.
            length_penalty: From 0 to 1; by default, hypotheses are ranked by their mean.
            best_of: Samples drawn at each temperature above 0.
            seed: Makes sampling repeatable.
            temperature: One temperature, or several to try in turn.
            compression_ratio_threshold: Text that compresses more than this is too repetitive.
            logprob_threshold: Text with a lower mean log-probability is too unsure.
            no_speech_threshold: Above this probability of no speech, unsure text is dropped.
            hallucination_silence_threshold: Drop implausible segments between silences this many seconds long.
            suppress_tokens: Token ids to ban; -1 is the non-speech symbols.
            suppress_blank: Ban a blank first token.
            no_repeat_ngram_size: Ban repeats of this many tokens.
        """

    def stream(  # type: ignore[override]
        self, audio: AudioSource, language: str | None = None, word_timestamps: bool = False, *, sample_rate: int | None = None, progress: OnProgress | None = None,
        languages: Iterable[str] | str | None = (),
        multilingual: bool = False,
        vocabulary: Iterable[str] | PathLike[str] | str | None = (),
        speakers: bool = False,
        speaker_count: int | None = None,
        known_speakers: Mapping[str, AudioSource] | tuple[()] | None = (),
        track: int | None = None,
        split_channels: bool = False,
        clip_timestamps: Iterable[float] | float | str | None = (),
        vad: bool = True,
        vad_threshold: float = 0.5,
        task: str = 'transcribe',
        without_timestamps: bool = False,
        prepend_punctuations: str = '"\'“‘¿¡([{-«「『（',
        append_punctuations: str = '"\'.。,，!！?？:：;；、”’)]}»」』）…',
        pooled_padding: bool | None = None,
        merged_rows: bool | None = None,
        initial_prompt: str | None = None,
        carry_initial_prompt: bool = False,
        condition_on_previous_text: bool = False,
        beam_size: int | None = None,
        patience: float | None = None,
        length_penalty: float | None = None,
        best_of: int = 5,
        seed: int = 0,
        temperature: Iterable[float] | float | str | None = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
        compression_ratio_threshold: float | None = 2.4,
        logprob_threshold: float | None = -1.0,
        no_speech_threshold: float | None = 0.6,
        hallucination_silence_threshold: float | None = None,
        suppress_tokens: Iterable[int] | int | str | None = (-1,),
        suppress_blank: bool = True,
        no_repeat_ngram_size: int = 0,
    ) -> Generator[Segment, None, None]:
        """The segments that `transcribe` would give, each as soon as it is final.

        With `speakers`, none is final until the whole recording has been heard.
        """

    def transcribe_many(  # type: ignore[override]
        self, audios: Iterable[AudioSource], *, sample_rate: int | None = None, progress: OnProgress | None = None,
        language: str | None = None,
        languages: Iterable[str] | str | None = (),
        multilingual: bool = False,
        word_timestamps: bool = False,
        vocabulary: Iterable[str] | PathLike[str] | str | None = (),
        speakers: bool = False,
        speaker_count: int | None = None,
        known_speakers: Mapping[str, AudioSource] | tuple[()] | None = (),
        track: int | None = None,
        split_channels: bool = False,
        clip_timestamps: Iterable[float] | float | str | None = (),
        vad: bool = True,
        vad_threshold: float = 0.5,
        task: str = 'transcribe',
        without_timestamps: bool = False,
        prepend_punctuations: str = '"\'“‘¿¡([{-«「『（',
        append_punctuations: str = '"\'.。,，!！?？:：;；、”’)]}»」』）…',
        pooled_padding: bool | None = None,
        merged_rows: bool | None = None,
        initial_prompt: str | None = None,
        carry_initial_prompt: bool = False,
        condition_on_previous_text: bool = False,
        beam_size: int | None = None,
        patience: float | None = None,
        length_penalty: float | None = None,
        best_of: int = 5,
        seed: int = 0,
        temperature: Iterable[float] | float | str | None = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
        compression_ratio_threshold: float | None = 2.4,
        logprob_threshold: float | None = -1.0,
        no_speech_threshold: float | None = 0.6,
        hallucination_silence_threshold: float | None = None,
        suppress_tokens: Iterable[int] | int | str | None = (-1,),
        suppress_blank: bool = True,
        no_repeat_ngram_size: int = 0,
    ) -> Generator[Transcript | AudioError, None, None]:
        """Each recording's transcript in turn, or the error that kept it from being read.

        Their windows share batches, which makes many short recordings much quicker. The keywords
        are those of `transcribe`.
        """

    def listen(  # type: ignore[override]
        self, blocks: Iterable[NDArray[Any]], language: str | None = None, sample_rate: int = 16000, *, only_final: bool = False,
        languages: Iterable[str] | str | None = (),
        vocabulary: Iterable[str] | PathLike[str] | str | None = (),
        vad_threshold: float = 0.5,
        initial_prompt: str | None = None,
    ) -> Generator[ListenEvent, None, None]:
        """The events of `wakeful listen --json`, for audio that arrives a block at a time.

        The blocks are taken on another thread. Leaving the loop ends that, and closes a generator.

        Args:
            blocks: Arrays of float or int16 samples, of one channel.
            sample_rate: That of the blocks.
            only_final: Give no words until their phrase has ended, for a fraction of the work.
            language: A code or an English name. Detected by default.
            languages: Allow only these, such as en,de; detected per utterance.
            vocabulary: Names and jargon: a file with one to a line, or in Python also a list.
            vad_threshold: The VAD probability above which audio counts as speech.
            initial_prompt: Text that every window follows.
        """
