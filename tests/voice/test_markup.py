"""Taking markup out of a text for the voice loses no word, and joins no two."""

import random
import re
from itertools import pairwise

import pytest

from wakeful.voice.clauses import ClauseCutter, clauses, sentences


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("One.\n~~~\nTwo.\n\n~~~\n\nThree.", "One. Two. Three."),
        ("One.\n~~~ Part Two ~~~\nTwo.\n~~~\n", "One. Part Two, Two."),
        ("Run:\n~~~sh\nls\n~~~\nDone.", "Run: Done."),
        ("Run:\n```sh\nnever closed. At all", "Run: sh never closed. At all"),
        ("Type ``` and go. Then ``` again.", "Type and go. Then again."),
        ("```\nLeft open.\n```py\nx\n```\nEnd.", "Left open. py x, End."),
        ("> ```\n> Open.\n\nOut.\n```\nStill.", "Open. Out. Still."),
        ("- ```sh\n  ls\n  ```\n- Next.\n  ```\n  ls\n  ```", "Next."),
        ("A.\r\n````\r\nx\r\n````\r\nB.", "A. B."),
        ("\n<think>Hm.\n```\n</think>\n\nYes.", "Yes."),
        ("<think> opens a thought.", "think opens a thought."),
        ("Write <think> first, and </think> last.", "Write think first, and think last."),
        ("A <tool_call> has no end.<|im_end|>", "A tool call has no end."),
        ("300[2] people in 1990[3]", "300; 2 people in 1990; 3"),
        ("In 1990.[3] Or 300 [200], or 7[^1].", "In 1990. 3 Or 300; 200, or 7; 1."),
        ("2**10 is not 3*4, a*b or 1_000.", "2**10 is not 3*4, a b or 1; 000."),
        ("snake_case😀again, 10<sup>3</sup>, 1|2", "snake case again, 10; 3, 1, 2"),
        ("a<br>b", "a, b"),
        ("**Ann**'s **well**-known $**5** (**-4**)", "Ann's well-known $5 (-4)"),
        ("> 5 mg is dangerous.\n> 9 mg kills.", "> 5 mg is dangerous. > 9 mg kills."),
        ("- >$5\n- >= 6\n- <7%,>8%", ">$5, >= 6, <7%,>8%"),
        ("> He said:\n> 5 came.\n> > Go.\n\n> 1. Eggs.", "He said: 5 came. Go. 1. Eggs."),
        ("If a<b and c>d, x &lt; 5 -> stop.", "If a<b and c>d, x < 5 stop."),
        ("Press <Enter>, <Del>, <q> or <Page Up>.", "Press Enter, Del, q or Page Up."),
        ("Copy <source> into a `<div>`.", "Copy source into a div."),
        ("<p>It <B>is</B> <img src='a.png'/><i class=x>so</i>.</p>", "It is so."),
        ("Go to https://example.com now", "Go to example.com now"),
        ("Write to <ann@example.com>.", "Write to ann@example.com."),
        ('See [this](a.md "Title") and `f[0](a.b)`.', "See this and f 0(a.b)."),
        ("Of 300[2](about half) or [3](twice).", "Of 300; 2(about half) or 3(twice)."),
    ],
)
def test_what_is_said(text, said):
    assert " ".join(sentences(text)) == " ".join(clauses(text)) == said


def in_pieces(text, rng):
    cuts = sorted(rng.choices(range(len(text) + 1), k=rng.choice([1, len(text) // 4, len(text)])))
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def words_in(said):
    """Two numbers with only a point or a comma between them count as one."""
    return re.findall(r"[^\W_]+(?:(?<=\d)[.,:]\d+)*", " ".join(said))


class RandomText:
    """Marked-up text, whose `words` are those to be said. "hidden" stands where none is."""

    AROUND = (
        *("*{}*", "**{}**", "***{}***", "_{}_", "__{}__", "~~{}~~", "[{}]", "[^{}]", " ({})"),
        *("[{}](https://hidden.test/a_(b))", ' ![{}](hidden.png "hidden")', "\\*{}\\*", "“{}”"),
        *("<b>{}</b>", "<SUP>{}</SUP>", '<a href="hidden">{}</a>', "<td>{}</td>", "<!--{}-->"),
    )
    AROUND_WORD = "<{}>", "</{}>", "`{}`", "``{}``", " https://{}", "<http://{}>", "[{}"
    BETWEEN = (
        *(" ", " ", " ", ", ", ". ", "*", "**", "_", "~~", "|", "\\_", "][", ".[", ",*", ":_"),
        *("😀", "👩‍👧", "✅", "\0", "\ufeff", "<br>", "<br/>", "<img src=hidden>", "<|im_end|>"),
        *(" < ", " > ", " <= ", "->", "&nbsp;", "&amp;", " ``` ` ", " ~~~ ", "\n"),
    )
    LINE_STARTS = "", "", "# ", "### ", "- ", "* ", "  + ", "> ", ">", "> > ", "> - ", "| ", "• "
    RULES = "~~~", "~~~~~~", "~ ~ ~", "---", "***", "* * *", "===", "|---|:-:|", "<hr>", ""

    def __init__(self, rng):
        self._rng, self.words = rng, []
        self.text = rng.choice(["", "", "<think>hidden\n```\nhidden</think>"])
        self.text += self._word() + "\n"
        self.text += "".join(self._block() + "\n" for _ in range(rng.randint(1, 6)))
        if rng.random() < 0.3:  # a fence that is never closed
            self.text += f"{rng.choice(['```', '````'])}\n{self._line()}\n{self._line()}"

    def _block(self):
        rng, kind = self._rng, self._rng.random()
        if kind < 0.2:
            return rng.choice(self.RULES)
        if kind < 0.35:
            indent, (fence, name) = (
                rng.choice(["", "  ", "> "]),
                rng.choice(
                    [("```", ""), ("```", "hidden"), ("````", " hidden"), ("~~~", "hidden")]
                ),
            )
            code = rng.choices(["hidden", "", "<think>", "`hidden` <b>", "[hidden]("], k=3)
            return "\n".join(indent + line for line in (fence + name, *code, fence))
        return self._line()

    def _line(self):
        return self._rng.choice(self.LINE_STARTS) + self._phrase(depth=0)

    def _phrase(self, depth):
        text = self._span(depth)
        for _ in range(self._rng.randint(0, 4 - 2 * depth)):
            between = self._rng.choice(self.BETWEEN)
            if depth and between == "\n":
                between = " "
            text += between + self._span(depth)
        return text

    def _span(self, depth):
        rng, kind = self._rng, self._rng.random()
        if kind < 0.3 and depth < 2:
            before = self._word() if rng.random() < 0.3 else ""  # with nothing but a mark after it
            return before + rng.choice(self.AROUND).format(self._phrase(depth + 1))
        if kind < 0.45:
            return rng.choice(self.AROUND_WORD).format(self._word())
        if kind < 0.5:
            self.words.append("think")
            return rng.choice(["<think>", "</think>"])
        return self._word()

    def _word(self):
        some = "Enter", "the", "hat", "größer", "да", "x", "mg", str(self._rng.randrange(2000))
        self.words.append(self._rng.choice([*some, some[-1], some[-1]]))
        return self.words[-1]


@pytest.mark.parametrize("seed", range(5))
def test_no_word_outside_a_closed_code_block_is_lost_and_no_two_are_joined(seed):
    rng = random.Random(seed)
    for _ in range(100):
        made = RandomText(rng)
        assert words_in(sentences(made.text)) == made.words, made.text
        assert words_in(clauses(in_pieces(made.text, rng))) == made.words, made.text


_FRAGMENTS = (
    '<think> </think> < > </ /> <b> </b> <br <a\thref=" " ``` ``` ~~~ ` ~ * _ # - = | [ ] ]( ( )'
    " ! . , : ; $ & &lt \\ \n \n \n http s :// a sh Del 3 1. 字 😀 \u200d <! <| |>"
)


def test_broken_markup_is_read_the_same_however_it_is_cut():
    rng = random.Random(0)
    fragments = [fragment.replace("\t", " ") for fragment in _FRAGMENTS.split(" ")] + [" "] * 6
    for _ in range(1000):
        text = "".join(rng.choices(fragments, k=rng.randint(1, 20)))
        assert list(clauses(text)) == list(clauses([text])), text


@pytest.mark.parametrize(
    "text",
    ["Yes, ", "**Yes**, ", "Press <Enter>. ", "It is <20%. ", "If a<b, ", "~~~\nYes, ", "1. Go, "],
)
def test_ordinary_text_is_not_held_back(text):
    assert ClauseCutter().add(text)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *((text, 0.5) for text in ("Let me check.", "Done!", "**Wait.**", '"Why?"', "It is 3!")),
        *((text, 5) for text in ("It is 3.", "42.", "Ask Dr.", "Here it is:", "One moment\n")),
        *((text, None) for text in ("", "Let me che", "It is 30", "Done. ")),
    ],
)
def test_how_long_a_pause_ends_a_clause(text, seconds):
    cutter = ClauseCutter()
    cutter.add(text)
    assert cutter.flush_after_seconds == seconds
