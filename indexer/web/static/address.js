// All that the page shows lives in the address: the query, the place in its results, and what is open.
// Controls change the address, and everything is drawn from it, so reloads, bookmarks and Back all work alike.

import { FILTERS } from "./tables.js"; // The server makes it from its own tables.

export const TERM_KEYS = ["q", "like", "like_at", "upload", "add", "not"];
export const FILTER_KEYS = FILTERS.map(({ key }) => key);
export const filterOf = (key) => FILTERS.find((filter) => filter.key === key);
export const SEARCH_KEYS = [...TERM_KEYS, "min_score", "sort", "unstack", ...FILTER_KEYS];
const KEYS = [...SEARCH_KEYS, "at", "photo", "view", "reason", "exact", "similar", "page"];
const REPEATABLE = FILTER_KEYS.filter((key) => filterOf(key).repeated !== "never");
const PAUSE_MILLISECONDS = 2500;

// The server gives a byte that is not UTF-8 as a lone surrogate, which URLSearchParams would destroy.
function encode(text) {
  return Array.from(text, (character) => {
    const code = character.codePointAt(0);
    if (code >= 0xdc80 && code <= 0xdcff) return `%${(code & 0xff).toString(16)}`;
    if (code >= 0xd800 && code <= 0xdfff) return "";
    return { " ": "+", "/": "/" }[character] ?? encodeURIComponent(character);
  }).join("");
}

function decode(text) {
  const sequences = /%[cd]\w%[89ab]\w|%e\w(%[89ab]\w){2}|%f\w(%[89ab]\w){3}|%[\da-f]{2}/gi;
  return text.replaceAll("+", " ").replace(sequences, (sequence) => {
    try {
      return decodeURIComponent(sequence);
    } catch {
      return sequence.replace(/%(..)/g, (_, byte) => String.fromCharCode(0xdc00 + parseInt(byte, 16)));
    }
  });
}

// A list is given as one part for each of its values.
export function queryString(values, keys = Object.keys(values)) {
  const given = (key) => [values[key]].flat().filter((value) => value || value === 0);
  const parts = keys.flatMap((key) => given(key).map((value) => `${key}=${encode(String(value))}`));
  return parts.length ? `?${parts.join("&")}` : "";
}

export function current() {
  const state = {};
  for (const [key, value] of location.search.slice(1).split("&").map((part) => part.split(/=(.*)/))) {
    if (value && KEYS.includes(key)) state[key] = REPEATABLE.includes(key) ? [...(state[key] ?? []), decode(value)] : decode(value);
  }
  return state;
}

export const only = (keys, state = current()) => Object.fromEntries(keys.map((key) => [key, state[key]]));
export const without = (keys) => only(keys, {});
export const searchOf = (state) => queryString(state, SEARCH_KEYS);
export const isSearch = (state) => TERM_KEYS.some((key) => state[key]?.trim());

const listeners = [];
const keepers = [];
let step = null;
let isGoingBack = false;

// A listener is also told whether the user travelled here, by Back, Forward or a link.
export const onChange = (listener) => listeners.push(listener);
export const announce = (hasTravelled) => listeners.forEach((listener) => listener(current(), hasTravelled));
// For what is written to the address with a delay, and must be there before its entry is left.
export const beforeLeaving = (keeper) => keepers.push(keeper);

history.scrollRestoration = "manual";
addEventListener("popstate", () => {
  [step, isGoingBack] = [null, false];
  announce(true);
});

function addressWith(changes) {
  const state = { ...current(), ...changes };
  if (searchOf(state) !== searchOf(current())) state.at = null;
  return `/${queryString(state, KEYS)}`;
}

// Records what is already on the screen.
export function note(changes) {
  if (!isGoingBack && addressWith(changes) !== addressWith({})) history.replaceState(history.state, "", addressWith(changes));
}

export function replace(changes) {
  note(changes);
  announce(false);
}

// Changes with the same `name` share one history entry, as the letters of a word should, until a pause or
// anything else comes between them.
export function go(changes, name = null) {
  if (addressWith(changes) === addressWith({})) return;
  const isSameStep = name && step?.name === name && performance.now() < step.until;
  if (!isSameStep) keepers.forEach((keeper) => keeper());
  step = { name, until: performance.now() + PAUSE_MILLISECONDS };
  history[isSameStep ? "replaceState" : "pushState"](null, "", addressWith(changes));
  announce(false);
}

export const endStep = () => (step = null);

export function open(key, value) {
  go({ [key]: value });
  history.replaceState({ opened: key }, "");
}

// Closing is the same as going back, unless the page was opened on this.
export function close(key, ...others) {
  if (history.state?.opened !== key) return replace(without([key, ...others]));
  if (!isGoingBack) history.back(); // Going back takes a moment, and a double click must not go twice.
  isGoingBack = true;
}

export const start = (changes) => go({ ...without(KEYS), ...changes });
// A picture starts a new search. Filters that single out one photo would leave only that one.
export const WITH_NEW_PICTURE = without([...TERM_KEYS, "name", "text", "photo", "view"]);
export const searchLike = ({ ref, at }) => go({ ...WITH_NEW_PICTURE, like: ref, like_at: at?.toString() });
