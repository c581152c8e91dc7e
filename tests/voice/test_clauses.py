from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wakeful.voice.clauses import ClauseCutter, clauses, sentences
from wakeful.voice.markup import MarkupFilter


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("It is **very** _good_, `ls` ~~too~~.", "It is very good, ls too."),
        ("# Plan\n\n- eggs\n* milk\n---\n> Go now.", "Plan, eggs, milk, Go now."),
        ("See [the page](https://a.test/b_(c)) and ![a cat](c.png).", "See the page and a cat."),
        ("At https://a.test/b?c=1. Or <https://a.test> too.", "At a.test/b?c=1. Or a.test too."),
        ("Run:\n```sh\nrm -r x. `y`\n```\nDone.", "Run: Done."),
        ("Run:\n~~~\nnever closed. At all", "Run: never closed. At all"),
        ("<think>Hm. Is 1 < 2?</think>Yes.", "Yes."),
        ("On it. <tool_response>ok</tool_response>", "On it. tool response ok tool response"),
        ("<|im_start|>Done.<|im_end|>", "Done."),
        ('A <a href="x">tag</a> 👩‍👩‍👧 goes ✅.', "A tag goes."),
        ("| a | b |\n|---|:-:|\n| 1 | 2 |\n", "a, b, 1, 2,"),
        ("Is a<b, 2 * 3 > 5, and -4 °C in my_room?", "Is a<b, 2 * 3 > 5, and -4 °C in my room?"),
        ("-5 is cold.\n#1 is best.", "-5 is cold. #1 is best."),
        ("a line that is\nonly wrapped", "a line that is only wrapped"),
        ("No\0 \ud800controls", "No controls"),
        ("*** ... 🎉", ""),
    ],
)
def test_only_the_words_are_said(text, said):
    assert " ".join(clauses([text])) == said
    assert " ".join(clauses(text)) == said


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. Li paid $3.50.", "It was 1,000 yen, e.g. at 10:30.", "Really?"],
        ["J. R. Hartley wrote it.", "It's Ann's.", '"Stop!"', "He did."],
        ["1. Eggs."],
        ["Yes,", "it is."],
        ["Photosynthesis is the process plants use", "for making sugar."],
        ["Seventeen enormous purple elephants", "danced the whole night away."],
        ["今天天气很好，", "我们去公园吧。", "好吗？"],
        ["यह अच्छा है।", "चलो।"],
    ],
)
def test_where_it_cuts(expected):
    assert list(clauses(" ".join(expected))) == expected


def test_a_clause_is_given_as_soon_as_it_is_known():
    cutter = ClauseCutter()
    assert [cutter.add(piece) for piece in ("It is 3", ".", "5", ".", " ")][-2:] == [
        [],
        ["It is 3.5."],
    ]
    assert ClauseCutter().add("好。") == ["好。"]


@pytest.mark.parametrize("unit", ["word ", "and then, ", "字", "กิน", "x"])
def test_clauses_grow_no_faster_than_the_sound_before_them(unit):
    made = list(clauses([unit * 400]))
    assert "".join(made).replace(" ", "") == (unit * 400).replace(" ", "")
    slack = 1 if " " in unit or unit == "字" else 2  # a word may finish first
    before = 0
    for clause in made:
        assert len(clause) <= slack * min(300, max(40, 3 * before)) + 1
        before += len(clause)
    assert len(made[0]) < max(map(len, made))


def test_a_whole_text_keeps_its_sentences_whole():
    text = "Yes, photosynthesis is the process that plants use for making sugar."
    assert list(sentences(f"{text} {text}")) == [text, text]


_PARTS = (
    "<think> </think> < > <b> ``` ` ~ * _ # - | [ ] ( ) ! . , : \\ \n http s :// a Dr and 3 字 😀"
)


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*_PARTS.split(" "), " "]), max_size=40), st.data())
def test_how_text_is_cut_into_pieces_changes_nothing(parts, data):
    text = "".join(parts)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    pieces = [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]
    assert list(clauses(pieces)) == list(clauses([text])) == list(clauses(text))


def test_markup_that_never_closes_holds_back_only_so_much():
    assert MarkupFilter().add("a <b" + " c" * 2000).startswith("a <b c c")
