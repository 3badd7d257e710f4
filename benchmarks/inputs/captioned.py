"""The photos of `captioned/`, what people said of them, and the words that searches are judged by.

Photos and words each come in two halves. Rules are chosen on the first, and reported on the second.
The words, and which words of a caption count for each, are model-labelled.
"""

import json
import re
import zlib
from pathlib import Path
from typing import NamedTuple

HALVES = ("tuning", "held-back")
_CAPTIONS_AGREEING = 2  # Of a photo's five.
_LEAST_SHARE = 0.05  # Of the picture, that one of COCO's objects covers.


class Photo(NamedTuple):
    path: Path
    captions: list[str]
    objects: dict[str, float]  # COCO's, with the share of the picture that each kind covers.

    @property
    def half(self) -> str:
        return HALVES[zlib.crc32(self.path.name.encode()) % 2]


class Word(NamedTuple):
    singular: str
    plural: str
    names: str  # What a caption calls it.
    hints: str = ""  # What else in a caption shows that it is there.
    objects: str = ""  # What COCO calls it, between commas.

    def is_shown_in(self, photo: Photo) -> bool:
        """So plainly that a search should keep the photo."""
        share = sum(photo.objects.get(kind, 0) for kind in self.objects.split(","))
        return _mentions(photo, self.names) >= _CAPTIONS_AGREEING or share >= _LEAST_SHARE

    def is_supported_in(self, photo: Photo) -> bool:
        """By any caption or label, so that a match is not wrong."""
        is_labelled = any(kind in photo.objects for kind in self.objects.split(","))
        return is_labelled or _mentions(photo, f"{self.names} {self.hints}") > 0


def _mentions(photo: Photo, words: str) -> int:
    pattern = re.compile(rf"\b({'|'.join(words.split())})(e?s)?\b", re.IGNORECASE)
    return sum(bool(pattern.search(caption)) for caption in photo.captions)


_FOODS = "pizza,sandwich,donut,cake,broccoli,banana,apple,orange,carrot,hot dog"
BROAD = {
    "tuning": [
        Word("a man", "men", "man men guy", "male gentleman father"),
        Word("a girl", "girls", "girl", "woman women lady ladies"),
        Word("a baby", "babies", "baby babies infant", "toddler"),
        Word("water", "", "water lake ocean river", "pool sea wave pond stream surf beach fountain puddle"),
        Word("grass", "", "grass grassy lawn", "field yard park meadow backyard"),
        Word("a street", "streets", "street", "road sidewalk city crosswalk alley intersection"),
        Word("a ball", "balls", "ball", "soccer football basketball baseball tennis rugby", "sports ball"),
        Word("a mountain", "mountains", "mountain", "hill cliff mountainside mountaintop slope peak"),
        Word("a boat", "boats", "boat canoe kayak", "raft ship sailboat rowboat kayaker", "boat"),
        Word("a cat", "cats", "cat kitten", "", "cat"),
        Word("a kitchen", "kitchens", "kitchen", "", "oven,refrigerator,microwave"),
        Word("a skateboard", "skateboards", "skateboard", "skateboarder skateboarding skater", "skateboard"),
        Word("a crowd", "crowds", "crowd", "crowded audience spectator group parade"),
        Word("a bird", "birds", "bird duck seagull pigeon", "goose geese owl parrot crane swan", "bird"),
        Word("a bed", "beds", "bed", "bedroom mattress", "bed"),
    ],
    "held-back": [
        Word("a dog", "dogs", "dog puppy puppies", "greyhound poodle terrier retriever collie", "dog"),
        Word("a child", "children", "child children kid toddler", "boy girl baby babies"),
        Word("the beach", "beaches", "beach", "sand sandy shore ocean seashore shoreline surf"),
        Word("snow", "", "snow snowy", "ski skier skiing snowboard snowboarder sled winter"),
        Word("a bicycle", "bicycles", "bicycle bicyclist cyclist", "bike biker bmx biking", "bicycle"),
        Word("a woman", "women", "woman women lady ladies", "girl female mother"),
        Word("a boy", "boys", "boy", "child children kid"),
        Word("food", "", "food pizza sandwich meal", "eating fruit vegetable cake plate dinner", _FOODS),
        Word("a swimming pool", "swimming pools", "pool", "swimming swimmer"),
        Word("a horse", "horses", "horse", "pony ponies horseback", "horse"),
        Word("a car", "cars", "car", "vehicle truck jeep van suv taxi traffic", "car"),
        Word("a forest", "forests", "forest woods", "wooded tree"),
        Word("a computer", "computers", "computer laptop", "monitor keyboard", "laptop,keyboard"),
        Word("a rock", "rocks", "rock boulder", "rocky cliff stone"),
        Word("a bench", "benches", "bench", "", "bench"),
    ],
}
# A thing counts as absent only from a half in which no caption or label names it.
_ABSENT = """a giraffe,a zebra,an elephant,a lion,a penguin,a camel,a snake,a butterfly,a dolphin,a monkey,
a tiger,a frog,a rabbit,a turtle,a spider,a squirrel,an owl,a crocodile,a kangaroo,a panda,a piano,a violin,
a trumpet,a harp,a typewriter,a microscope,a telescope,a chessboard,a lighthouse,a windmill,a castle,
a pyramid,a volcano,a cactus,a submarine,a helicopter,a tractor,an ambulance,a rocket,a tank,a pineapple,
a lobster,a mushroom,sushi,a pumpkin,a watermelon,a receipt,a passport,a map,a screenshot,a wedding,a funeral,
a rainbow,lightning,fireworks,the moon,a robot,a dinosaur,a sunflower,a tulip,a hammer,a chainsaw,a candle,
a wheelbarrow,an igloo,a mosque,a jellyfish,a peacock,a hedgehog,a flamingo,an astronaut,a waterfall,
a cathedral,a vineyard,a parachute,a gorilla,a snail,a coin,an octopus,a crab"""


def absent_things(half: str, photos: list[Photo]) -> list[str]:
    things = [thing.strip() for thing in _ABSENT.split(",")][HALVES.index(half) :: 2]
    words = [Word(thing, "", thing.split()[-1], "", thing.split()[-1]) for thing in things]
    return [word.singular for word in words if not any(map(word.is_supported_in, photos))]


def read(folder: Path) -> list[Photo]:
    lines = [line for path in sorted(folder.glob("*.jsonl")) for line in path.read_bytes().splitlines()]
    rows = map(json.loads, lines)
    return [Photo(folder / row["file"], row["captions"], row.get("objects", {})) for row in rows]
