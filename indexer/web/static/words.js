// The search box, and its suggestions: places, keywords and the like that the last words may mean.

import { current, go } from "./address.js";
import { filtersOf, get } from "./api.js";
import { $, element, latest, number, shown } from "./dom.js";
import { bind } from "./fields.js";
import { valueOf } from "./filters.js";
import { retry } from "./grid.js";
import { FILTERS } from "./tables.js";

const UNFINISHED_WEIGHT = /::?-?\.?$/;
const text = $("#text");
const list = $("#suggestions");
const nextSignal = latest();
const finish = bind(text, "q", { delay: 120, sofar: (typed) => typed.replace(UNFINISHED_WEIGHT, "") });
let timer = null;
let offeredFor = "";

const marked = () => list.querySelector("[aria-selected=true]");
const beforeLastWord = (typed) => typed.replace(/\S*\s*$/, "");
export const isSuggesting = () => !list.hidden;

export function show({ q }, hasTravelled) {
  document.title = q ? `${shown(q)} – indexer` : "indexer";
  if (hasTravelled) stopSuggesting();
}

function offer(options) {
  list.replaceChildren(...options);
  list.hidden = $("#scrim").hidden = !options.length;
  text.ariaExpanded = String(!list.hidden);
  text.removeAttribute("aria-activedescendant");
}

export function stopSuggesting() {
  clearTimeout(timer);
  nextSignal();
  offer([]);
}

// The words that it stands for leave the query, and the `rest` stay.
function option({ filters, value, count, rest }, place) {
  const rows = FILTERS.filter(({ keyword }) => filters.includes(keyword));
  const joined = ({ key, repeated }) => [key, repeated === "all" ? [...new Set([...(current()[key] ?? []), value])] : value];
  const onclick = () => {
    stopSuggesting();
    text.value = rest;
    go({ q: rest, ...Object.fromEntries(rows.map(joined)) });
    putKeyboardAway();
  };
  const label = rows.length > 1 ? "Date" : rows[0].label;
  const parts = [element("small", {}, label), element("b", {}, valueOf(rows[0].key, value)), element("span", {}, number(count))];
  return element("li", { id: `suggestion-${place}`, role: "option", onclick }, ...parts);
}

async function suggest() {
  const [signal, q] = [nextSignal(), text.value];
  const found = await get("api/suggestions", { text: q, ...filtersOf(current()) }, signal).catch(() => []);
  if (signal.aborted || document.activeElement !== text) return;
  offeredFor = q;
  offer(found.map(option));
}

// Returns false past the last one.
export function mark(step) {
  const options = [...list.children];
  const next = options[options.indexOf(marked()) + step];
  for (const each of options) each.ariaSelected = String(each === next);
  text.setAttribute("aria-activedescendant", next?.id ?? "");
  next?.scrollIntoView({ block: "nearest" });
  return Boolean(next);
}

function putKeyboardAway() {
  if (!matchMedia("(hover: hover)").matches) text.blur();
}

text.addEventListener("input", () => {
  clearTimeout(timer);
  nextSignal();
  if (marked()) mark(-Infinity);
  if (beforeLastWord(text.value) !== beforeLastWord(offeredFor)) offer([]); // Taking one would lose the new words.
  if (text.value.trim()) timer = setTimeout(suggest, 200); // After the search has had its turn.
  else stopSuggesting();
});
text.onblur = stopSuggesting;
// Pressing these must not take the focus, or they would be gone before the click.
list.onmousedown = $("#scrim").onmousedown = (event) => event.preventDefault();
$("#scrim").onclick = () => text.blur();
$("#search").onsubmit = (event) => {
  event.preventDefault();
  if (marked()) return marked().click();
  stopSuggesting();
  finish();
  retry();
  putKeyboardAway();
};
