"""A checkpoint's tokenizer.json, as the tokenizers library runs it. That is slow to import."""

from tokenizers import Tokenizer as Codec

from wakeful.errors import ModelError
from wakeful.weights.checkpoint import Checkpoint


def load_codec(checkpoint: Checkpoint) -> Codec:
    path = checkpoint.folder / "tokenizer.json"
    try:
        codec = Codec.from_str(path.read_text("utf-8-sig"))
    except Exception as error:  # the library raises bare Exceptions
        raise ModelError(f"cannot read {path}: {error}") from error
    codec.no_truncation()
    codec.no_padding()
    return codec
