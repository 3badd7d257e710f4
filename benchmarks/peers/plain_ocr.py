"""What plain rapidocr reads in each file of a folder, with our runtime and one thread."""

import json
import sys
from pathlib import Path

from benchmarks.inputs.photos import files_in
from indexer.facts.text import engine

if __name__ == "__main__":
    plain, paths = engine(), files_in(Path(sys.argv[1]))
    print(json.dumps({str(path): "\n".join(getattr(plain(path), "txts", None) or ()) for path in paths}))
