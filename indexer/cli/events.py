"""`build --progress json`: all that goes to stderr, as one JSON object a line."""

import json
import sys
import time
from collections import deque
from datetime import datetime
from functools import partial

import indexer
from indexer.cli import output
from indexer.report.results import json_form

_LINE_SECONDS = 1.0
_RATE_SECONDS = 20.0


class Events:
    """Once this object exists, every notice and error is written as an event too."""

    def __init__(self, *, only_notices: bool = False) -> None:
        self.latest = indexer.Progress(done=0, total=0, quarantined=0, scanning=True)
        self._only_notices, self._last_line = only_notices, -_LINE_SECONDS
        self._recent = deque([(time.monotonic(), 0)])
        output.as_event = self.write
        self.write("start")

    def __call__(self, progress: indexer.Progress) -> None:
        self.latest, now = progress, time.monotonic()
        if progress.done < self._recent[-1][1] or not progress.done:  # No work yet, or a watch's next round.
            self._recent.clear()
        self._recent.append((now, progress.done))
        while len(self._recent) > 2 and now - self._recent[1][0] > _RATE_SECONDS:
            self._recent.popleft()
        if progress.notice is not None:
            verdict = vars(progress.verdict) if progress.verdict else {}
            self.write("verdict" if verdict else "notice", message=output.worded(progress.notice), **verdict)
        elif progress.total and not self._only_notices and now - self._last_line >= _LINE_SECONDS:
            self._last_line = now
            self.write("progress")

    def write(self, event: str, **more: object) -> None:
        progress, (then, done_then), (now, _) = self.latest, self._recent[0], self._recent[-1]
        rate, left = (progress.done - done_then) / max(now - then, 0.001), progress.total - progress.done
        is_known = not progress.scanning and (rate or not left)
        line = {
            "time": datetime.now().astimezone().isoformat(timespec="milliseconds"),
            "event": event,
            "done": progress.done,
            "total": progress.total,
            "quarantined": progress.quarantined,
            "scanning": progress.scanning,
            "rate": round(rate, 1),
            "seconds_left": round(left / (rate or 1), 1) if is_known else None,
            "video": progress.video,
        }
        form = partial(json_form, index=output.typed_index)
        output.write(sys.stderr, json.dumps(line | more, default=form) + "\n")

    def close(self) -> None:
        pass
