"""What a file's name says: the day that a phone, a messenger or a screenshot tool gave it, and its kind."""

import re
import time
from datetime import UTC, datetime
from typing import NamedTuple

from indexer.facts.words import folded

_DAY = r"((?:19|20)\d\d)([-_. ]?)(0[1-9]|1[0-2])\2(0[1-9]|[12]\d|3[01])"
_TIME = r"(\d\d?)[-_.:h]?([0-5]\d)[-_.:m]?([0-5]\d)(?:\d{2,3})?(?!\d)(?: ?([ap])\.?m\b)?"
_DATED = re.compile(rf"(?<!\d){_DAY}(?:(?:[-_ t]|, | - | [^\W\d]{{1,5}}(?: las?)? )?{_TIME}|(?!\d))")
# Eight digits in a row may be a counter. They are a day only with a time, or in these forms.
_SURELY_A_DAY = re.compile(r"(img|vid|ptt|stk)-\d{8}-wa\d+|(img|pxl|vid|wp|pano|mvimg)[-_]\d{8}[-_]\d")
_SECONDS = re.compile(
    r"(?:fb_img_|mmexport|wx_camera_|microMsg\.|kakaotalk_|line_)(1[2-9]\d{8})\d{3}(?!\d)", re.I
)
_IN_UTC = re.compile(r"pxl_\d{8}_\d{6}|\d{8}_\d{9}_ios")  # Google's camera, and OneDrive's uploads.
_TELEGRAM_EXPORT = re.compile(r"@(\d\d)-(\d\d)-(\d{4})(?=_)")  # Elsewhere, 04-03 may be either way round.
_HASH = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[-0-9a-f]*|(?=[0-9]*[a-f])[0-9a-f]{20,}")
_SCREENSHOT = re.compile(
    r"screen[-_ ]?(shot|capture|clip)|bildschirmfoto|capture d'ecran|captura de (pantalla|tela|ecra)"
    r"|schermata|istantanea schermo|scherm\xad?afbeelding|skarmavbild|skaermbillede|skjermbilde|zrzut ekranu"
    r"|snimek obrazovky|ekran (resmi|goruntusu)|снимок экрана|скриншот|スクリーンショット|스크린샷"
    r"|截屏|截图|截圖|屏幕快照|^cleanshot |^scr-\d{8}-"
)
_FOUR_DIGITS = re.compile(r"(19|20)\d\d|1\d{12}")


class Named(NamedTuple):
    taken: str | None = None
    utc: int | None = None  # Seconds since 1970, from a name that is not in local time.
    is_screenshot: bool = False


def read(name: str) -> Named:
    name = _TELEGRAM_EXPORT.sub(r"@\3-\2-\1", folded(name))
    is_screenshot = bool(_SCREENSHOT.search(name))
    if not _FOUR_DIGITS.search(name):
        return Named(is_screenshot=is_screenshot)
    name = _HASH.sub("#", name)
    if (counted := _SECONDS.match(name)) and int(counted[1]) < time.time():
        return Named(None, int(counted[1]), is_screenshot)
    days = (
        _moment(found, is_screenshot or bool(_SURELY_A_DAY.match(name))) for found in _DATED.finditer(name)
    )
    if (taken := next(filter(None, days), None)) and _IN_UTC.search(name):
        return Named(None, int(datetime.fromisoformat(taken).replace(tzinfo=UTC).timestamp()), is_screenshot)
    return Named(taken, None, is_screenshot)


def _moment(found: re.Match[str], is_surely_a_day: bool) -> str | None:
    year, separator, month, day, hour, minute, second, half = found.groups("")
    hours = int(hour or 0) % 12 + 12 * (half == "p") if half else int(hour or 0)
    has_time = bool(hour) and hours < 24
    # A day at the start, followed by words, is how people file their photos.
    is_filed = found.start() == 0 and re.match(r"[-_ ]+[^\W\d]{3}", found.string[found.end() :])
    if not (has_time or separator or is_surely_a_day or is_filed):
        return None
    try:
        moment = datetime(int(year), int(month), int(day))
    except ValueError:
        return None
    if has_time:
        moment = moment.replace(hour=hours, minute=int(minute), second=int(second))
    is_plausible = moment.year >= (1900 if separator else 1990) and (moment - datetime.now()).days < 2
    return moment.isoformat(" ") if is_plausible else None
