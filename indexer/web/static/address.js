// The query lives in the address, so every view can be bookmarked, reloaded and gone back to.

export const SEARCH_KEYS = ["q", "like", "upload", "add", "not", "min_score", "sort", "in", "since", "until"];
const KEYS = [...SEARCH_KEYS, "photo", "view"];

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

export function queryString(values, keys = Object.keys(values)) {
  const parts = keys.filter((key) => values[key]).map((key) => `${key}=${encode(String(values[key]))}`);
  return parts.length ? `?${parts.join("&")}` : "";
}

export function current() {
  const pairs = location.search.slice(1).split("&").map((part) => part.split(/=(.*)/));
  const known = pairs.filter(([key, value]) => value && KEYS.includes(key));
  return Object.fromEntries(known.map(([key, value]) => [key, decode(value)]));
}

const listeners = [];
export const onChange = (listener) => listeners.push(listener);
export const announce = () => listeners.forEach((listener) => listener(current()));

let isGoingBack = false;
addEventListener("popstate", () => {
  isGoingBack = false;
  announce();
});

const addressWith = (changes) => `/${queryString({ ...current(), ...changes }, KEYS)}`;

export function replace(changes) {
  history.replaceState(history.state, "", addressWith(changes));
  announce();
}

// Changes that name the same `step` share one history entry, as the letters of a word should.
export function go(changes, step = null) {
  if (addressWith(changes) === addressWith({})) return;
  if (step && history.state?.step === step) return replace(changes);
  history.pushState({ step }, "", addressWith(changes));
  announce();
}

// Closing what a step opened is the same as going back, unless the page was opened on it.
export function leave(step) {
  if (history.state?.step !== step) return replace({ [step]: null });
  if (!isGoingBack) history.back(); // Going back takes a moment, and a double click must not go twice.
  isGoingBack = true;
}

export const without = (keys) => Object.fromEntries(keys.map((key) => [key, null]));
export const isSearch = (query) => ["q", "like", "upload", "add", "not"].some((key) => query[key]?.trim());
export const searchLike = (example) => go({ ...without(["q", "like", "upload", "photo", "view"]), ...example });
