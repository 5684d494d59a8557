"""console.py page|hashes DIRECTORY: prints the console's page, or the hashes for its policy, as a C string literal.

DIRECTORY holds what esbuild made, and xterm.js's licence.
"""

import base64
import hashlib
import sys
from pathlib import Path

TEMPLATE = Path(__file__).parent.parent / "services/api/console/page.html"
# Two question marks would start a trigraph.
PLAIN = set(range(ord(" "), ord("~") + 1)) - set(b'"\\?')


def print_literal(text: str) -> None:
    print('"' + "".join(chr(byte) if byte in PLAIN else f"\\{byte:03o}" for byte in text.encode()) + '"')


def source_of(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def enclose(start: str, text: str, end: str) -> str:
    for mark in (end[:-1] if end.startswith("</") else end, "<!--"):
        if mark in text.lower():
            sys.exit(f"console.py: what goes in {start} holds {mark}, which HTML would act on")
    return start + text + end


def main(part: str, directory: Path) -> None:
    script, style, licence = (
        (directory / name).read_text(encoding="utf-8") for name in ("console.js", "console.css", "modules/copyright")
    )
    if part == "hashes":
        print_literal(f"script-src {source_of(script)}; style-src {source_of(style)}")
        return
    page = TEMPLATE.read_text(encoding="utf-8")
    page = page.replace("<!-- licence -->", enclose("<!--", f"\nThis page holds xterm.js.\n\n{licence}", "-->"))
    page = page.replace("<!-- style -->", enclose("<style>", style, "</style>"))
    print_literal(page.replace("<!-- script -->", enclose("<script>", script, "</script>")))


main(sys.argv[1], Path(sys.argv[2]))
