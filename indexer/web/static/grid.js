// The results. The page holds only a window of them, around the screen, and the rest is empty space.
//
// Every answer replaces the whole window, and is asked for by the photos that are on the screen. So no two
// revisions of the index are ever mixed, and whatever is added or removed, those photos stay where they are.

import { beforeLeaving, current, note, searchOf } from "./address.js";
import { $, latest } from "./dom.js";
import { arrange } from "./layout.js";
import { steady, windowOf } from "./listing.js";
import { report } from "./problems.js";
import { sectionsOf } from "./results.js";
import { firstPoll, onRevision, status } from "./status.js";
import * as tiles from "./tiles.js";

const LEAST_REACH = 60;
const MOST_REACH = 400;
const TALLEST = 8e6; // Pixels. Firefox gives up at twice this.
const grid = $("#grid");
const nextSignal = latest();
const listeners = [];

export let answer = null;
let rows = [];
let [above, height, below] = [0, 0, 0]; // Empty space, the window, empty space.
let sizes = null;
let [wanted, drawn, drawnAt] = [null, null, undefined]; // The search in the address, and on the screen.
let underway = null;
let failed = null;
let stillUntil = 0;
let noticesHeight = 0;
let isPlaceOwed = false;
let [noteTimer, followTimer] = [];

export const onDrawn = (listener) => listeners.push(listener);
export const isCurrent = () => answer !== null && drawn === wanted;
export const isShowing = (state) => drawn === searchOf(state);

// The screen, measured from the top of the grid.
function screen() {
  const top = -grid.getBoundingClientRect().top;
  const bars = ["#bars", "header", "#timeline"].map((bar) => $(bar).getBoundingClientRect().bottom);
  return { top: top + Math.max(...bars), bottom: top + innerHeight };
}

function visibleRows() {
  const { top, bottom } = screen();
  return rows.filter((row) => above + row.y + row.height > top + 8 && above + row.y < bottom);
}

export const firstVisible = () => visibleRows()[0]?.hits[0];
const rowOf = (key) => rows.find((row) => row.hits.some((hit) => hit.key === key));
const isAtTop = () => screen().top <= 0;

function measure() {
  const width = grid.clientWidth;
  return { width, row: Math.min(Math.max(72 + 0.09 * width, 96), 260), gap: width > 720 ? 5 : 2 };
}

// Lays `answer` out so that the row of `pin.key` is at `pin.y`, or scrolls by as much as it is not.
function draw(pin, keepsRows) {
  const before = scrollY;
  sizes = measure();
  ({ rows, height } = arrange(sectionsOf(answer), keepsRows ? rows : [], pin?.key, sizes));
  const { start, end, total } = answer;
  const each = Math.min(height / (end - start || 1), TALLEST / (total ?? end));
  const row = pin && rowOf(pin.key);
  above = row ? pin.y - row.y : 0;
  // Scrolling would stop a swipe, so the space above gives way instead, as long as it is about right.
  if (!(above > (start * each) / 2 && above < start * each * 2)) above = Math.round(start * each);
  below = Math.round(((total ?? end) - end) * each);
  grid.style.height = `${above + height + below}px`;
  tiles.draw(rows, above);
  const target = row ? before + above + row.y - pin.y : before;
  if (Math.abs(target - scrollY) >= 1) scrollTo(0, target);
}

// The first photo on the screen that the new answer has too, in its place among the others. Or else any.
function lastingPin(next) {
  const placesIn = (hits, others) => {
    const keys = new Set(others.map((hit) => hit.key));
    return new Map(hits.filter((hit) => keys.has(hit.key)).map((hit, place) => [hit.key, place]));
  };
  const [before, after] = [placesIn(answer?.hits ?? [], next.hits), placesIn(next.hits, answer?.hits ?? [])];
  const seen = visibleRows().flatMap((row) => row.hits.map((hit) => hit.key)).filter((key) => after.has(key));
  const key = seen[steady(seen.map((key) => after.get(key) - before.get(key)), 2)] ?? before.keys().next().value;
  return key && { key, y: above + rowOf(key).y };
}

// Asks for the window around the first of `around` that is still there, or else around `rank`. With `offset`,
// scrolls that photo to so far below the bars. With `y`, puts it there in the grid. Else nothing moves.
async function fetchWindow(request, signal) {
  const { around = [], rank, offset, y } = request;
  const { width, row } = measure();
  const reach = Math.min(Math.max(Math.round((2.5 * width * innerHeight) / (1.3 * row * row)), LEAST_REACH), MOST_REACH);
  const isNew = drawn !== wanted;
  const began = performance.now();
  if (isNew) grid.setAttribute("aria-busy", true);
  await firstPoll;
  const next = await windowOf(current(), { around, rank, reach }, signal).catch((error) => error);
  if (signal.aborted) return;
  underway = null;
  failed = next instanceof Error ? request : null;
  grid.setAttribute("aria-busy", false);
  const isRefused = next.status === 400 || next.status === 404; // Its folder or its example may have gone since.
  grid.classList.toggle("stale", Boolean(failed) && (isNew || isRefused));
  report("results", failed && next, isRefused ? null : retry);
  if (failed) {
    if (next.isCut) followTimer = setTimeout(retry, 1500);
    return listeners.forEach((listener) => listener());
  }
  if (request.onlyIfFound && !next.is_found) return;
  holdStill(4 * (performance.now() - began)); // Following a build may take a fifth of the server's time.
  const key = next.hits.find((hit) => hit.rank >= next.anchor)?.key ?? next.hits.at(-1)?.key;
  const isFromTop = !around.length && !rank && next.start === 0;
  const pin = offset === undefined ? (lastingPin(next) ?? { key, y: y ?? screen().top }) : { key, y: 0 };
  [answer, drawn] = [next, wanted];
  draw(isFromTop ? null : pin, !isNew && (offset === undefined || !isFromTop));
  listeners.forEach((listener) => listener());
  if (offset !== undefined) {
    if (isFromTop || !key) scrollTo(0, 0);
    else scrollToRow(rowOf(key), offset);
    noticesHeight = $("#above").offsetHeight;
  }
  settle();
  if (isPlaceOwed) noteSettledPlace();
}

function load(request) {
  clearTimeout(followTimer);
  return (underway = fetchWindow(request, nextSignal()));
}

function scrollToRow(row, offset) {
  // Twice: the bars may lie elsewhere once the page has scrolled.
  for (const _ of [1, 2]) scrollBy(0, above + row.y - offset - screen().top);
}

function here() {
  if (isAtTop()) return {};
  const hits = visibleRows().flatMap((row) => row.hits);
  if (hits.length) return { around: hits.slice(0, 24).map((hit) => hit.key), rank: hits[0].rank };
  const { top, bottom } = screen();
  const { start, end, total } = answer;
  if (top < above) return { rank: Math.floor((start * top) / above), y: top };
  if (below && bottom >= above + height + below) return { rank: total - 1, offset: 0 };
  return { rank: end + Math.floor(((total ?? end) - end) * ((top - above - height) / (below || 1))), y: top };
}

// Asks for another window if the screen is near an end of this one, or the index has moved on.
function settle() {
  if (underway || failed || !isCurrent()) return;
  const { top, bottom } = screen();
  const margin = 0.8 * innerHeight;
  const hasMore = answer.end < (answer.total ?? Infinity);
  const place = here();
  const isShort = (answer.start > 0 && top - margin < above) || (hasMore && bottom + margin > above + height);
  // The same question would get the same answer.
  if (isShort && (place.rank ?? 0) !== answer.anchor) return load(place);
  clearTimeout(followTimer);
  if (!status || status.revision === answer.revision) return;
  const wait = status.building && answer.hits.length ? stillUntil - performance.now() : 0;
  if (wait > 0) return (followTimer = setTimeout(settle, wait));
  load(place);
}

const holdStill = (milliseconds) => (stillUntil = Math.max(stillUntil, performance.now() + milliseconds));

export function retry() {
  if (failed && !underway) load(isCurrent() && failed.offset === undefined ? here() : failed);
}

// Writes the place to the address: the first photo on the screen, its rank, and how far it has scrolled up.
function notePlace() {
  clearTimeout(noteTimer);
  if (!isCurrent()) return;
  const [row] = visibleRows();
  if (!row && !isAtTop()) return;
  const [hit] = row?.hits ?? [];
  note({ at: isAtTop() ? null : [hit.key, hit.rank, Math.round(above + row.y - screen().top)].join("_") });
  drawnAt = current().at;
}

// While a window is on its way, the screen may be empty or lack its first rows.
function noteSettledPlace() {
  isPlaceOwed = Boolean(underway || failed);
  if (!underway) notePlace();
}

export function show(state, hasTravelled) {
  const isSame = searchOf(state) === wanted;
  if (isSame && (!hasTravelled || state.at === drawnAt)) return;
  clearTimeout(noteTimer);
  isPlaceOwed = false;
  [wanted, drawnAt] = [searchOf(state), state.at];
  const [, key, rank, offset] = state.at?.match(/([\da-f]{16})_(\d{1,8})_(-?\d{1,4})$/) ?? [];
  load(key ? { around: [key], rank: Number(rank), offset: Number(offset) } : { offset: 0 });
}

// The screen stays where it is, whatever place the address has from earlier.
export const stay = () => (drawnAt = current().at);
export const jump = (rank) => load({ rank, offset: rank ? 52 : 0 });

export async function settled() {
  while (underway) await underway;
}

// A photo's hit, or that of its stack. Nothing, if it is not among the results.
export async function find({ key, stack = [] }, { mayAsk = true } = {}) {
  const among = (keys) => answer.hits.find((hit) => keys.includes(hit.key));
  const found = () => (isCurrent() && (among([key]) ?? among(stack.map((other) => other.key)))) || null;
  if (!found()) await settled();
  if (!found() && mayAsk && isCurrent()) await load({ around: [key, ...stack.slice(0, 500).map((other) => other.key)], offset: 0, onlyIfFound: true });
  return found();
}

// Also brings its tile onto the screen.
export async function reveal(photo, options) {
  const hit = await find(photo, options);
  if (!hit) return null;
  const row = rowOf(hit.key);
  const { top, bottom } = screen();
  const [upper, lower] = [above + row.y - row.above, above + row.y + row.height + 12];
  if (upper < top || lower > bottom) scrollBy(0, upper < top ? upper - top : lower - bottom);
  settle();
  notePlace();
  return hit;
}

export const isInFirstRow = (key) => answer?.start === 0 && rows.indexOf(rowOf(key)) === 0;

// The hit that an arrow key leads to. Rows are uneven, so up and down go by position.
export function neighbour(key, direction) {
  const at = rows.indexOf(rowOf(key));
  if (at < 0) return null;
  if (direction === "ArrowLeft" || direction === "ArrowRight") {
    return answer.hits[answer.hits.findIndex((hit) => hit.key === key) + (direction === "ArrowLeft" ? -1 : 1)];
  }
  const middle = ({ x, width }) => x + width / 2;
  const from = middle(rows[at].boxes[rows[at].hits.findIndex((hit) => hit.key === key)]);
  const next = rows[at + (direction === "ArrowUp" ? -1 : 1)];
  const distances = next?.boxes.map((box) => Math.abs(middle(box) - from));
  return next?.hits[distances.indexOf(Math.min(...distances))];
}

addEventListener("scroll", () => {
  settle();
  clearTimeout(noteTimer);
  noteTimer = setTimeout(noteSettledPlace, 300); // Browsers limit how often the address may change.
});
beforeLeaving(notePlace);
addEventListener("pagehide", notePlace);
onRevision(() => (failed ? retry() : settle()));
grid.onpointermove = () => holdStill(2000); // A build must not move what the user is aiming at.

addEventListener("resize", () => {
  if (answer && grid.clientWidth !== sizes.width) draw(isAtTop() ? null : lastingPin(answer), false);
  settle();
});

// A notice that comes or goes above the screen must not move the photos.
new ResizeObserver(([{ target }]) => {
  const growth = target.offsetHeight - noticesHeight;
  noticesHeight += growth;
  if (scrollY > 0 && screen().top + growth > 0) scrollBy(0, growth);
}).observe($("#above"));
