import threading
import time

from indexer.browse import presence
from indexer.store.browsing import Anchor


def test_a_drive_that_hangs_holds_up_nothing_and_is_offline_after_a_while(monkeypatch):
    freed, looks = threading.Event(), []
    monkeypatch.setattr(presence, "_is_there", lambda anchor: looks.append(anchor) or freed.wait())
    lookout, anchors = presence.Lookout(), [Anchor(b"/nas/", False, ())]
    assert lookout.look(anchors, waits=True).away == ()
    monkeypatch.setattr(presence, "_SILENT_SECONDS", 0)
    assert lookout.look(anchors, waits=True).away == (b"/nas/",)
    assert len(looks) == 1
    freed.set()
    while lookout.look(anchors, waits=True).away:
        time.sleep(0.01)
