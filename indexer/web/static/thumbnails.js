// Loads the tiles that are near the screen, a few at a time. A browser opens only six connections to a
// server, and a search must never wait for one behind slow thumbnails.

import { SIZES, picture, sizeFor } from "./api.js";
import { element, icon, shown } from "./dom.js";

const AT_ONCE = 3;
const SLOW_TO_SHARPEN = /\.(hei[cf]|hif)$/i; // These show their small embedded picture first.
const draftsFirst = new WeakSet();
const waiting = new Set();
const loading = new Map();

const nearScreen = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting) withdraw(target);
      else waiting.add(target);
    }
    loadNext();
  },
  { rootMargin: "60% 0px" },
);

const draftOf = (tile) => tile.querySelector("img");

export function watch(tile, path) {
  if (SLOW_TO_SHARPEN.test(path)) draftsFirst.add(tile);
  nearScreen.observe(tile);
}

export function release(tile) {
  nearScreen.unobserve(tile);
  withdraw(tile);
}

export function showMissing(tile, label, why) {
  tile.title = shown(why);
  tile.prepend(element("span", { className: "missing" }, icon("picture"), label));
}

function withdraw(tile) {
  waiting.delete(tile);
  loading.get(tile)?.abort();
}

// In reading order, and those above the screen last.
function urgency(tile) {
  const { top, bottom, left } = tile.getBoundingClientRect();
  return (bottom < 0 ? innerHeight - bottom : top) + left / innerWidth;
}

// Drafts are sharpened last and singly, which leaves a decoder free for the next search.
function loadNext() {
  const next = [...waiting].filter((tile) => !loading.has(tile)).sort((a, b) => urgency(a) - urgency(b));
  const blank = next.filter((tile) => !draftOf(tile));
  blank.slice(0, AT_ONCE - loading.size).forEach(load);
  if (!loading.size && next.length) load(next[0]);
}

async function load(tile) {
  const request = new AbortController();
  waiting.delete(tile);
  loading.set(tile, request);
  const draft = draftOf(tile);
  const sharp = Math.min(sizeFor(Math.max(tile.clientWidth, tile.clientHeight)), SIZES[1]);
  const size = draftsFirst.has(tile) && !draft ? SIZES[0] : sharp;
  try {
    const image = await picture(tile.dataset.id, size, request.signal);
    if (draft) image.style.animation = "none";
    draft?.remove();
    tile.prepend(image);
    if (size === sharp) release(tile);
    else if (!request.signal.aborted) waiting.add(tile);
  } catch (error) {
    if (request.signal.aborted) return;
    if (!draft) showMissing(tile, "No preview", error.message);
    release(tile);
  } finally {
    loading.delete(tile);
    loadNext();
  }
}
