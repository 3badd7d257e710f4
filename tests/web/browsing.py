"""What tests do on the page, and read from it."""

import functools
import re
from dataclasses import replace

from playwright.sync_api import expect

import indexer

# The tiles that the bars do not cover, each with its name and its distance from the top.
ON_SCREEN = """() => [...document.querySelectorAll('#grid .tile')]
    .map(tile => [tile.ariaLabel, tile.getBoundingClientRect()])
    .filter(([, box]) => box.bottom > document.querySelector('#bars').offsetHeight + 8)
    .filter(([, box]) => box.top < innerHeight)
    .map(([name, box]) => [name, Math.round(box.top)])"""

# Goes down a screen at a time, waiting for any gap to fill, and notes what comes by.
SCROLL_THROUGH = """async () => {
    const [seen, grid] = [new Map(), document.querySelector('#grid')];
    const isFilled = () => grid.lastChild?.getBoundingClientRect().bottom + 10
        > Math.min(innerHeight, grid.getBoundingClientRect().bottom);
    let nodes = 0;
    for (let before = -1; scrollY !== before; ) {
        do await new Promise(done => requestAnimationFrame(done)); while (!isFilled());
        for (const tile of grid.querySelectorAll('.tile')) {
            const { top, bottom } = tile.getBoundingClientRect();
            if (bottom > 0 && top < innerHeight) seen.set(tile.dataset.rank, tile.ariaLabel);
        }
        nodes = Math.max(nodes, document.querySelectorAll('*').length);
        before = scrollY;
        scrollBy(0, innerHeight - 130);
    }
    return [[...seen.values()], nodes];
}"""


def names(hits):
    return [hit.path.name.replace("\udcff\n", r"\xff\x0a") for hit in hits]


def listed(index, *terms, top=10, **options):
    """A search in the page's order. Even a model with random weights finds a match now and then."""
    return sorted(index.search(*terms, top=500, **options), key=lambda hit: not hit.match)[:top]


def box(page):
    return page.locator("#text")


def tile(page, name):
    return page.locator("#grid").get_by_role("button", name=name, exact=True)


def shows(page, hits):
    """Waits until the grid starts with these."""
    expect(page.locator(".tile").first).to_have_attribute("data-rank", "0")
    # Not by rank: a stack's other photos leave gaps in those.
    first = page.locator(f"xpath=(//*[@id='grid']//*[@data-rank])[position() <= {len(hits)}]")
    expect(first.locator(".name")).to_have_text(names(hits))


def shows_only(page, paths):
    expect(page.locator("#grid .tile")).to_have_count(len(paths))
    for path in paths:
        expect(tile(page, path.name)).to_have_count(1)


def on_screen(page):
    return dict(page.evaluate(ON_SCREEN))


def scroll_to(page, y):
    """Returns what is then on the screen, once the address has the place."""
    expect(page.locator(".tile").first).to_be_visible()
    page.evaluate("y => scrollTo(0, y)", y)
    page.wait_for_url("**/*at=*")
    return on_screen(page)


def is_back_at(page, screen):
    page.wait_for_function(
        f"wanted => JSON.stringify(({ON_SCREEN})().slice(0, 3)) === JSON.stringify(wanted)",
        arg=[list(pair) for pair in screen.items()][:3],
    )


def scroll_through(page):
    return page.evaluate(SCROLL_THROUGH)[0]


def tool(page, name):
    page.locator("#tools summary").click()
    page.locator("#tools").get_by_role("button", name=name).click()


def ticked(page):
    """Opens the list of ticked duplicates, and gives its paths."""
    page.get_by_text("List the ticked files").click()
    expect(page.locator("#ticked .note")).to_contain_text(re.compile(r"\d+ files?, "))
    return page.locator("#ticked textarea").input_value().splitlines()


def clipboard(page):
    return page.evaluate("navigator.clipboard.readText()")


def judging(folder, matching):
    """An index on which the files with these names match any words, and no others do."""

    class Judging(indexer.Index):
        @functools.wraps(indexer.Index.search)
        def search(self, *arguments, **options):
            hits = super().search(*arguments, **options)
            hits[:] = [replace(hit, match=hit.path.name in matching) for hit in hits]
            return hits

    return Judging(folder)
