// Loads the tiles that are near the screen, a few at a time. A browser opens only six connections to a
// server, and a search must never wait for one behind slow thumbnails.

import { picture, sizeFor } from "./api.js";
import { element, icon, shown } from "./dom.js";

const AT_ONCE = 3;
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

export const watch = (tile) => nearScreen.observe(tile);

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

function loadNext() {
  const next = [...waiting].filter((tile) => !loading.has(tile)).sort((a, b) => urgency(a) - urgency(b));
  next.slice(0, AT_ONCE - loading.size).forEach(load);
}

async function load(tile) {
  const request = new AbortController();
  waiting.delete(tile);
  loading.set(tile, request);
  try {
    const size = Math.min(sizeFor(Math.max(tile.clientWidth, tile.clientHeight)), 800);
    tile.prepend(await picture(tile.dataset.id, size, request.signal));
    release(tile);
  } catch (error) {
    if (request.signal.aborted) return;
    showMissing(tile, "No preview", error.message);
    release(tile);
  } finally {
    loading.delete(tile);
    loadNext();
  }
}
