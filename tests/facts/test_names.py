import random
import uuid

import pytest

from indexer.facts import names

DATED = {
    "IMG_20190608_101112.jpg": "2019-06-08 10:11:12",
    "20190608_101112(0).jpg": "2019-06-08 10:11:12",
    "IMG_20210927_071252123.PORTRAIT.jpg": "2021-09-27 07:12:52",
    "IMG20190608101112.jpg": "2019-06-08 10:11:12",
    "Screenshot_2022-03-04-10-11-12-45_6012fa4d4ddec268fc5c7112cbb265e7.jpg": "2022-03-04 10:11:12",
    "WP_20140309_001.jpg": "2014-03-09 00:00:00",
    "IMG-20140309-WA0003.jpg": "2014-03-09 00:00:00",
    "WhatsApp Image 2020-02-29 at 9.05.01 PM.jpeg": "2020-02-29 21:05:01",
    "signal-2021-03-04-050607.jpg": "2021-03-04 05:06:07",
    "signal-2021-03-04-05-06-07-123.jpg": "2021-03-04 05:06:07",
    "photo_2021-03-04_05-06-07.jpg": "2021-03-04 05:06:07",
    "photo_12@04-03-2021_05-06-07.jpg": "2021-03-04 05:06:07",
    "2012-08-26 15.53.03.jpg": "2012-08-26 15:53:03",
    "DJI_20230405060708_0001_D.JPG": "2023-04-05 06:07:08",
    "Screenshot_20190608-101112_Chrome.png": "2019-06-08 10:11:12",
    "Screenshot 2024-01-02 at 12.05.01\u202fAM.png": "2024-01-02 00:05:01",
    "Screenshot from 2019-06-08 10-11-12.png": "2019-06-08 10:11:12",
    "Bildschirmfoto 2019-06-08 um 10.11.12.png": "2019-06-08 10:11:12",
    "Capture d’écran 2019-06-08 à 10.11.12.png": "2019-06-08 10:11:12",
    "Captura de pantalla 2019-06-08 a las 10.11.12.png": "2019-06-08 10:11:12",
    "スクリーンショット 2019-06-08 10.11.12.png": "2019-06-08 10:11:12",
    "Снимок экрана 2019-06-08 в 10.11.12.png": "2019-06-08 10:11:12",
    "1956-07-14 wedding.tif": "1956-07-14 00:00:00",
    "19990714 Rome.jpg": "1999-07-14 00:00:00",
}
UNDATED = [
    *["IMG_3589.jpg", "IMG_2019.jpg", "DSC20190608.jpg", "20190608.jpg", "000020190608.jpg", "P1020304.JPG"],
    *[
        "20190608_n01440764.jpg",
        "20120304_5f3a9c1b2d_o.jpg",
        "ILSVRC2012_val_00010203.JPEG",
        "2019-02-30.jpg",
    ],
    *[
        "COCO_train2014_000020110203.jpg",
        "10201906_20190608123_456_n.jpg",
        "2099-01-01.jpg",
        "1560000000000.jpg",
    ],
]


@pytest.mark.parametrize("name", DATED)
def test_a_date_in_a_name(name):
    assert names.read(name).taken == DATED[name]


@pytest.mark.parametrize("name", UNDATED)
def test_a_counter_is_no_date(name):
    assert names.read(name)[:2] == (None, None)


def test_no_running_number_hash_or_uuid_is_a_date():
    rng = random.Random(0)
    made = [f"{number}.jpg" for number in range(20_190_000, 20_192_000)]
    made += [f"{rng.randbytes(16).hex()}.jpg" for _ in range(10_000)]
    made += [f"{uuid.UUID(bytes=rng.randbytes(16))}.jpg".upper() for _ in range(10_000)]
    assert [name for name in made if any(names.read(name))] == []


def test_messengers_that_count_seconds():
    assert {names.read(name).utc for name in ("FB_IMG_1560000000123.jpg", "mmexport1560000000999.jpg")} == {
        1560000000
    }


def test_screenshots():
    assert sum(names.read(name).is_screenshot for name in DATED) == 9
    assert names.read("Screenshot (12).png").is_screenshot and not names.read("sunscreen.jpg").is_screenshot


@pytest.mark.parametrize("name", ["PXL_20190608_132000123.MP.jpg", "20190608_132000123_iOS.heic"])
def test_some_names_are_in_utc(name):
    assert names.read(name) == names.Named(utc=1560000000)
