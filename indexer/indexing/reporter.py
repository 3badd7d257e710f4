"""The one owner of a build's counts, and its line to whoever started it: progress out, a stop in."""

import os
import signal
import time
from collections import Counter
from collections.abc import Callable
from typing import Literal, cast

from indexer.disk.paths import as_path
from indexer.pipeline.executor import Verdict
from indexer.report.errors import StoppedError
from indexer.report.results import BuildReport, Progress, QuarantinedFile, Reason, Status, VideoProgress
from indexer.store.quarantine import as_message
from indexer.workers.channel import Channel
from indexer.workers.loop import Loop

Skipped = dict[str, dict[str, int]]
_MOST_UNSENT = 1 << 20
_PLAYING_SECONDS = 2  # After so long without news, another video is shown, or none.


class Reporter:
    def __init__(self, channel: Channel, loop: Loop, stop_signals: list[int]) -> None:
        self._channel, self._loop, self._stop_signals = channel, loop, stop_signals
        loop.listen(channel, lambda _message: None, on_close=lambda: stop_signals.append(signal.SIGTERM))
        self._started = time.monotonic()
        self._counts = Counter[str]()
        self._seconds = dict.fromkeys(("scan", "read", "decode", "encode", "commit"), 0.0)
        self._lapsed: set[int] = set()
        self._unreadable_folders: set[bytes] = set()
        self._skipped: tuple[Skipped, Skipped] | None = None  # Files and folders, once a scan has ended.
        self._video: VideoProgress | None = None
        self._video_until = 0.0
        self.is_scanning = False
        self.save_counts: Callable[[], None] = lambda: None  # In the transaction of the work that they count.

    def listen(self, timeout: float = 0) -> None:
        """One turn of the loop. Raises `StoppedError` after a signal, or once the caller has hung up."""
        self._loop.turn(timeout)
        self.require_no_stop()

    def require_no_stop(self) -> None:
        if self._stop_signals:
            number = self._stop_signals[0]
            raise StoppedError(
                f"Stopped by {signal.Signals(number).name}. "
                "Finished work is saved: run the same command to go on.",
                number,
            )

    def notify(
        self, notice: str | None = None, *, is_routine: bool = False, verdict: QuarantinedFile | None = None
    ) -> None:
        """A caller that has stopped reading misses progress, and never holds the build up."""
        if len(self._channel.unsent) <= (_MOST_UNSENT if notice else 0):
            done, quarantined = self._counts["done"], self._counts["in quarantine"]
            total, scanning = max(self._counts["total"], done), self.is_scanning
            self._channel.send(
                Progress(
                    done=done,
                    total=total,
                    quarantined=quarantined,
                    scanning=scanning,
                    notice=notice,
                    is_routine=is_routine,
                    verdict=verdict,
                    video=self._video if time.monotonic() < self._video_until else None,
                )
            )

    # What has happened

    def count(self, what: Literal["total", "done", "encoded", "reused", "removed"], files: int = 1) -> None:
        self._counts[what] += files

    def spent(self, stage: str, seconds: float) -> None:
        self._seconds[stage] += seconds

    def playing(self, path: bytes, at_ms: int, duration_ms: int) -> None:
        video = VideoProgress(path=as_path(path), at=at_ms / 1000, duration=max(at_ms, duration_ms) / 1000)
        if (now := time.monotonic()) > self._video_until or (self._video and self._video.path == video.path):
            self._video, self._video_until = video, now + _PLAYING_SECONDS

    def pending(self, files: int) -> None:
        self._counts["total"] = self._counts["done"] + files

    def begin(self, in_quarantine: int, lapsed: list[int]) -> None:
        """A new verdict on one of the files whose verdicts have `lapsed` is no news."""
        self._counts["in quarantine"] = in_quarantine
        self._lapsed.update(lapsed)

    def quarantined(self, file_id: int, path: bytes, verdict: Verdict) -> None:
        self._counts.update({"in quarantine": 1, "newly_quarantined": file_id not in self._lapsed})
        text = as_message(f"Quarantined {os.fsdecode(path)} ({verdict.reason}): {verdict.detail}")
        reason = cast(Reason, verdict.reason)
        file = QuarantinedFile(
            path=as_path(path), reason=reason, detail=verdict.detail, attempts=verdict.attempts
        )
        self.notify(text, is_routine=file_id in self._lapsed, verdict=file)

    def kept(self, path: bytes, verdict: Verdict) -> None:
        self._counts["kept"] += 1
        name = os.fsdecode(path)
        self.notify(as_message(f"Kept the earlier vector of {name} ({verdict.reason}): {verdict.detail}"))

    def left_quarantine(self) -> None:
        self._counts["in quarantine"] -= 1
        if self._skipped and self._counts["newly_quarantined"]:  # A copy that had stalled went on.
            self._counts["newly_quarantined"] -= 1

    def unreadable_folder(self, folder: bytes) -> None:
        self._unreadable_folders.add(folder)

    def scan_began(self) -> None:
        self.is_scanning = True

    def scan_ended(self, files: Skipped, folders: Skipped, in_quarantine: int) -> None:
        """A rescan skips the same again. Quarantined files may have left, gone offline or come back."""
        self.is_scanning, self._skipped, self._counts["in quarantine"] = (
            False,
            (files, folders),
            in_quarantine,
        )

    def counts(self) -> dict[str, int]:
        skipped = sum(sum(counts.values()) for counts in self._skipped[0].values()) if self._skipped else 0
        return {**self._counts, "total": max(self._counts["total"], self._counts["done"]), "skipped": skipped}

    def changes(self) -> dict[str, int]:
        names = ("encoded", "reused", "removed", "newly_quarantined")
        return {name.replace("_", " "): self._counts[name] for name in names if self._counts[name]}

    def report(self, status: Status) -> BuildReport:
        self._video = None
        self.notify()
        files, folders = self._skipped or ({}, {})
        by_reason = {reason: sum(counts.values()) for reason, counts in files.items()}
        return BuildReport(
            encoded=self._counts["encoded"],
            reused=self._counts["reused"],
            removed=self._counts["removed"],
            newly_quarantined=self._counts["newly_quarantined"],
            kept=self._counts["kept"],
            skipped=sum(by_reason.values()),
            skipped_by_reason=by_reason,
            skipped_files=files,
            skipped_folders=folders,
            unreadable_folders=len(self._unreadable_folders),
            status=status,
            seconds=round(time.monotonic() - self._started, 3),
            stage_seconds={stage: round(seconds, 3) for stage, seconds in self._seconds.items()},
        )
