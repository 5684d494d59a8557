"""templates.py DIRECTORY: prints the files of each built-in template as JSON, in a C string literal."""

import json
import sys
from pathlib import Path

PIECE = 100

templates = {
    template.name: {file.name: file.read_text() for file in sorted(template.iterdir()) if file.is_file()}
    for template in sorted(Path(sys.argv[1]).iterdir())
}
text = json.dumps(templates)
for start in range(0, len(text), PIECE):
    # Two question marks would start a trigraph.
    print(json.dumps(text[start : start + PIECE]).replace("?", "\\?"))
