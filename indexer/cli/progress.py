"""Progress: a bar on a terminal, an occasional plain line elsewhere, or one JSON object a line."""

import json
import sys
import time
from collections import Counter, deque
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import indexer
from indexer.cli import output
from indexer.report.messages import Command
from indexer.report.results import json_form
from indexer.report.units import format_time

if TYPE_CHECKING:
    from tqdm import tqdm

_NOT_BEGUN = indexer.Progress(done=0, total=0, quarantined=0, scanning=True)
_PLAIN_LINE_SECONDS, _EVENT_SECONDS = 10, 1.0
_RATE_SECONDS = 20.0  # Over which an event's rate is taken.
_MOST_ALIKE = 10  # Verdicts that are printed for one reason in one folder or archive.
_BAR = "{percentage:3.0f}%|{bar}| {n:,}/{total:,} [{elapsed}<{remaining}, {rate_noinv_fmt}{postfix}]"
# While the total still grows, a share of it and a time left would both mislead.
_WHILE_SCANNING = "{n:,} done of {total:,} found so far [{elapsed}, {rate_noinv_fmt}{postfix}]"


class ProgressDisplay:
    def __init__(self, *, only_notices: bool = False) -> None:
        self._only_notices, self._is_between_rounds = only_notices, False
        self._bar: tqdm[NoReturn] | None = None
        self._last_line = (time.monotonic(), 0)
        self._verdicts = Counter[tuple[Path, str]]()
        self.latest = _NOT_BEGUN

    def __call__(self, progress: indexer.Progress) -> None:
        self.latest = progress
        if progress.notice is not None:
            if self._bar:
                self._bar.clear()
            self._say(progress.notice, progress.verdict)
        if progress.total and not self._only_notices:
            (self._draw_bar if sys.stderr.isatty() else self._print_line)(progress)
        elif self._bar:
            self.close()
            self._bar = None
        self._is_between_rounds = not progress.total
        if self._is_between_rounds:
            self._verdicts.clear()

    def _say(self, notice: str, verdict: indexer.QuarantinedFile | None) -> None:
        """One fault of a table can quarantine every row, which would bury all other notices."""
        if verdict:
            self._verdicts[alike := (verdict.path.parent, verdict.reason)] += 1
            if self._verdicts[alike] == _MOST_ALIKE + 1:
                more = f"More files in {verdict.path.parent} are quarantined as {verdict.reason}. See: "
                output.notice(more, Command("quarantine", "list", "--reason", verdict.reason))
            if self._verdicts[alike] > _MOST_ALIKE:
                return
        output.notice(notice)

    def _draw_bar(self, progress: indexer.Progress) -> None:
        shape = _WHILE_SCANNING if progress.scanning else _BAR
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(
                total=progress.total,
                unit=" files",
                bar_format=shape,
                dynamic_ncols=True,
                leave=False,
                smoothing=0.05,
                miniters=1,
            )
        self._bar.total, self._bar.bar_format = progress.total, shape
        self._bar.set_postfix_str(_ending(progress), refresh=False)
        if not self._bar.update(progress.done - self._bar.n):
            self._bar.refresh()

    def _print_line(self, progress: indexer.Progress) -> None:
        if self._is_between_rounds:
            self._last_line = (time.monotonic(), 0)
        then, done_then = self._last_line
        if (seconds := time.monotonic() - then) < _PLAIN_LINE_SECONDS:
            return
        self._last_line = (time.monotonic(), progress.done)
        rate = (progress.done - done_then) / seconds
        if progress.scanning:
            count, left = f"{progress.done:,} done of {progress.total:,} found so far", ""
        else:
            count = f"{progress.done:,}/{progress.total:,} files"
            left = f"{duration((progress.total - progress.done) / rate)} left, " if rate > 0 else ""
        output.notice(f"{count}, {rate:,.1f}/s, {left}{_ending(progress)}")

    def close(self) -> None:
        if self._bar:
            with output.writing(sys.stderr):
                self._bar.close()


class Events:
    """For `--progress json`. Once this object exists, every notice and error is written as an event too."""

    def __init__(self, *, only_notices: bool = False) -> None:
        self.latest = _NOT_BEGUN
        self._only_notices, self._last_line = only_notices, -_EVENT_SECONDS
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
        elif progress.total and not self._only_notices and now - self._last_line >= _EVENT_SECONDS:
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


def _ending(progress: indexer.Progress) -> str:
    words = f"{progress.quarantined:,} quarantined"
    if video := progress.video:
        words += (
            f", {output.escape(video.path.name)} at {format_time(video.at)} of {format_time(video.duration)}"
        )
    return words


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, whole_seconds = divmod(round(seconds), 60)
    return f"{minutes} min {whole_seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
