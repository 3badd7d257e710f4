"""A small library in which each thing that the page can show occurs."""

import shutil
from xml.sax.saxutils import escape

from PIL import Image

from tests.decode.pictures import raw
from tests.support.pictures import picture, write_photo
from tests.support.videos import shots, write_clip

HOSTILE_TEXT = "<img src=x onerror=window.attacked=1>"
AREZZO, MUNICH = (43.46, 11.88), (48.137, 11.575)
_XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:xmp="http://ns.adobe.com/xap/1.0/"
 xmp:Rating="{}"><dc:subject><rdf:Bag>{}</rdf:Bag></dc:subject>
<dc:description><rdf:Alt><rdf:li xml:lang="x-default">{}</rdf:li></rdf:Alt></dc:description>
</rdf:Description></rdf:RDF></x:xmpmeta>"""


def shot(path, seed, taken, *, at=None, camera="Canon EOS R6", tags=(), rating=0, caption="", shift=0):
    exif = Image.Exif()
    exif.update({0x10F: camera.split()[0], 0x110: camera, 0x8769: {0x9003: taken}})
    if at:
        exif[0x8825] = {1: "N", 2: (at[0], 0.0, 0.0), 3: "E", 4: (at[1], 0.0, 0.0)}
    xmp = _XMP.format(rating, "".join(f"<rdf:li>{escape(tag)}</rdf:li>" for tag in tags), escape(caption))
    path.parent.mkdir(parents=True, exist_ok=True)
    image = picture(seed, (500, 320)).crop((shift, 0, 480 + shift, 320))
    image.save(path, quality=92, exif=exif.tobytes(), xmp=xmp.encode())
    return path


def write_album(root):
    for n in range(30):
        taken, tags = f"2009:06:{n + 1:02} 10:00:00", ["family"] * (n < 4)
        shot(root / "Tuscany" / f"IMG_{3500 + n}.jpg", n, taken, at=AREZZO, tags=tags)
    for n in range(25):
        folder, taken = root / "2023-07 Summer in Norway", f"2023:07:{n + 1:02} 10:00:00"
        shot(folder / f"DSC{n:04}.jpg", 100 + n, taken, camera="Nikon D750", rating=5 * (n < 2))
    for n in range(4):
        shot(root / "burst" / f"burst {n}.jpg", 200, f"2023:09:01 12:00:0{n}", shift=4 * n)
    best = shot(
        root / "best.jpg",
        201,
        "2015:03:04 05:06:07",
        at=MUNICH,
        tags=["family", HOSTILE_TEXT],
        rating=3,
        caption=f"The plumber's invoice {HOSTILE_TEXT}",
    )
    (root / "copies").mkdir()
    shutil.copy(best, root / "copies" / "same.jpg")
    with Image.open(best) as image:
        image.resize((300, 200)).save(root / "copies" / "small.jpg", quality=85)
    (root / "pair.dng").write_bytes(raw(picture(202, (480, 320)), picture(202, (480, 320))))
    picture(202, (480, 320)).save(root / "pair.jpg", quality=90)
    write_photo(root / "panorama.jpg", 203, size=(6000, 600))
    for n in range(60):  # More folders than the finder lists at once.
        write_photo(root / "days" / f"day {n:02}" / f"{n:02}.jpg", 300 + n)
    scenes = [picture(seed, (320, 240)) for seed in (210, 211, 212)]
    write_clip(root / "party.webm", shots(scenes, 4, rate=2), rate=2, codec="libvpx")
    write_clip(root / "tape.avi", shots([picture(213, (320, 240))], 1), codec="mpeg4")
    scenes[2].save(root.with_name("still.png"))
    (root / "broken.jpg").write_text("<html>Not found</html>")
