"""The manual's examples. Run at a release, this prints them for `tests/released/examples.md`."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
RELEASED = ROOT / "tests" / "released" / "examples.md"


def blocks(language, pages):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.S)
    return [block for page in pages for block in pattern.findall(page.read_text("utf-8"))]


def commands(pages):
    """Those in shell blocks, and those that fill a table's cell."""
    lines = re.findall(r"(?:^ *|\| )(wakeful .*?)(?= \| |$)", "".join(blocks("sh", pages)), re.M)
    for page in pages:
        lines += re.findall(r"\| `(wakeful [^`|<]*)` \|", page.read_text("utf-8"))
    return sorted({line.partition(" #")[0].strip() for line in lines})


def flags_shown(pages):
    """Each command with those of its flags that the pages name, as a flag or as an option."""
    import typer

    from wakeful.cli.app import app

    text = "".join(page.read_text("utf-8") for page in pages).replace("_", "-")
    words = set(re.findall(r"[\w-]+", text))
    words |= {f"--{name}" for name in re.findall(r"`([\w-]+)`", text)}
    for name, command in typer.main.get_command(app).commands.items():
        spellings = [each for flag in command.params for each in (*flag.opts, *flag.secondary_opts)]
        yield " ".join([name, *(each for each in spellings if each[0] == "-" and each in words)])


if __name__ == "__main__":
    print("# The examples of the released manual\n\n`tests/support/examples.py` wrote this.\n")
    print("```sh", *commands(PAGES), "```\n", sep="\n")
    print("```flags", *flags_shown(PAGES), "```", sep="\n")
    for block in blocks("python", PAGES):
        print(f"\n```python\n{block}```")
