"""Tells a query that is plainly not English, which an English model would answer with noise.

A query is a few words, too few for a statistical detector. A wrong hint is worse than none, so names such as
Rio de Janeiro and loans such as café do not count.
"""

import re
from collections.abc import Iterable

from indexer.encode.conversion import Model
from indexer.report.messages import Command, Message
from indexer.spec.model_names import DEFAULT_NAME

HINT = Message(
    "This index's model knows only English. Search in English, or encode the photos again with: ",
    Command("build", "--model", DEFAULT_NAME),
)
_ENGLISH = "the and of with at on from for by is are my our this that near under over without or"
# German, French, Spanish, Portuguese, Italian, Dutch, the Nordic languages and a few others, in that order.
# No word is also an everyday one of English. The small ones stand in many names, so alone they prove nothing.
_SMALL_WORDS = """der das ein eine einem einen einer dem und mit auf im am von beim vom zum zur ohne unter
    über für mein meine le la les un une des du et avec dans sur sous au aux el los las una unos del de en con
    por um uma com na em da dos il lo di della nel nella sul sulla al een het op aan bij voor och og på med
    ett jest nad przy ve bir ile dan yang"""
_GERMAN_THINGS = """hund hunde katze katzen kinder pferd vogel blume blumen baum wald berge meer schnee
    sonnenuntergang hochzeit geburtstag urlaub weihnachten fahrrad kirche frau mädchen essen"""
_THINGS = """chien chiens cheval oiseau fleur fleurs arbre forêt montagne mer plage neige coucher soleil
    mariage anniversaire vacances voiture vélo église enfant enfants femme homme perro perros gato gatos
    caballo pájaro flores árbol bosque montaña playa nieve atardecer boda cumpleaños coche niño niña niños
    mujer cachorro cão praia criança casamento gatto cavallo fiori albero montagna spiaggia neve tramonto
    matrimonio compleanno bambini hond paard bloemen sneeuw kinderen hunden stranden kedi köpek anjing kucing
    pantai koira kissa kutya"""
_LOANS = set("áàâçéèêëíîïñóôúûüµ")  # English writes these in borrowed words.


def is_english_only(model: Model) -> bool:
    """CLIP's tokenizer and the first SigLIP's were made from English alone. Of others we cannot know."""
    is_first_siglip = re.search(
        r"siglip(?!2|.*(i18n|multilingual))[^/]*(/webli)?$", model.name, re.IGNORECASE
    )
    tokenizer = model.manifest()["text"].get("tokenizer", {}).get("kind")
    return tokenizer == "clip" or (bool(is_first_siglip) and tokenizer != "excerpts")


def hints(model: Model, texts: Iterable[str]) -> list[str]:
    return [HINT] if any(map(is_foreign, texts)) and is_english_only(model) else []


def is_foreign(text: str) -> bool:
    if not text.isascii():
        from unicodedata import normalize

        text = normalize("NFC", text)
    words = re.findall(r"[^\W\d_]+", text)
    if set(_ENGLISH.split()) & {word.lower() for word in words}:
        return False
    small, things = set(_SMALL_WORDS.split()), {*_THINGS.split(), *_GERMAN_THINGS.split()}
    # Outside German a capital makes a name, unless it merely starts the query.
    is_sentence = all(word.islower() for word in words[1:])
    common = [
        word for word in words if is_sentence or word.islower() or word.lower() in _GERMAN_THINGS.split()
    ]
    telling = [word for word in common if word.lower() in things or _has_foreign_letter(word)]
    telling += [word for word in words if word not in common and not _is_latin(word)]
    count = len(telling) + sum(word.lower() in small for word in words)
    return bool(telling) and (count > 1 or 2 * count >= len(words))


def _is_latin(word: str) -> bool:
    return all(letter < "\u0370" or "\u1e00" <= letter < "\u1f00" for letter in word)


def _has_foreign_letter(word: str) -> bool:
    unusual = {letter for letter in word.lower() if not letter.isascii()} - _LOANS
    return bool(unusual) and not (_is_latin(word) and word[0].isupper())
