"""Short templates that treat tools and reasoning as each family's own do, and their markers."""

from tokenizers import Tokenizer

from support.language_checkpoints import write_model, write_tokenizer

_TURN = "<|start|>{{ m.role }}\n{{ m.content }}"
_OPEN = "<|start|>assistant\n{{ '' }}"
PLAIN = "{% for m in messages %}" + _TURN + "<|end|>{% endfor %}" + _OPEN
QWEN3 = (
    "{% if tools %}<|start|>system\n{{ tools | tojson }} go in <tool_call><|end|>{% endif %}"
    "{% for m in messages %}" + _TURN + "{% for c in m.tool_calls %}"
    "<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}<|end|>{% endfor %}"
    + _OPEN
    + "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
)
ALWAYS_THINKS = PLAIN + "<think>\n{{ '' }}"
# It never reads tool_calls.
LFM2 = (
    "{% if tools %}<|start|>system\nList of tools: {{ tools | tojson }}<|end|>{% endif %}" + PLAIN
)
LLAMA3 = (
    "{% if tools %}<|start|>system\nEnvironment: ipython {{ tools | tojson }}<|end|>{% endif %}"
    "{% for m in messages %}" + _TURN + "{% if 'tool_calls' in m %}"
    "{% if m.tool_calls | length != 1 %}{{ raise_exception('one call at once') }}{% endif %}"
    "{{ m.tool_calls[0].function | tojson }}{% endif %}<|end|>{% endfor %}" + _OPEN
)
# The architecture, the template, control tokens, and tokens that are added but are not special.
FAMILIES = {
    "plain": ("llama", PLAIN, [], []),
    "qwen3": ("qwen3", QWEN3, [], ["<tool_call>", "</tool_call>", "<think>", "</think>"]),
    "lfm2": ("lfm2", LFM2, ["<|tool_call_start|>", "<|tool_call_end|>"], []),
    "llama3": ("llama3", LLAMA3, ["<|python_tag|>"], []),
}


def write_family(folder, family):
    architecture, template, special, added = FAMILIES[family]
    write_tokenizer(write_model(folder, architecture, max_position_embeddings=4096), template)
    codec = Tokenizer.from_file(str(folder / "tokenizer.json"))
    codec.add_special_tokens(special)
    codec.add_tokens(added)
    codec.save(str(folder / "tokenizer.json"))
    return folder
