// Every shortcut. The list that the user sees is in index.html.

import { searchLike } from "./address.js";
import { $ } from "./dom.js";
import * as duplicates from "./duplicates.js";
import { closeMenus } from "./filters.js";
import * as grid from "./grid.js";
import * as quarantine from "./quarantine.js";
import * as selection from "./selection.js";
import { tileOf } from "./tiles.js";
import * as viewer from "./viewer.js";
import * as words from "./words.js";
import * as zoom from "./zoom.js";

const PAN_PIXELS = 160;
const text = $("#text");
const help = $("#help");

function focusSearch() {
  text.focus();
  text.select();
}

function move({ key, target }) {
  const next = target.hit ? grid.neighbour(target.hit.key, key) : grid.firstVisible();
  if (!next) return key === "ArrowUp" && (!target.hit || grid.isInFirstRow(target.hit.key)) && focusSearch();
  tileOf(next).focus({ preventScroll: true });
  grid.reveal(next);
}

const across = (step) => () => (zoom.isZoomed() ? zoom.panBy(-step * PAN_PIXELS, 0) : viewer.step(step));

const IN_VIEWER = {
  ArrowLeft: across(-1),
  ArrowRight: across(1),
  ArrowUp: () => zoom.panBy(0, PAN_PIXELS),
  ArrowDown: () => zoom.panBy(0, -PAN_PIXELS),
  "+": () => zoom.zoomBy(1.5),
  "=": () => zoom.zoomBy(1.5),
  "-": () => zoom.zoomBy(1 / 1.5),
  z: () => zoom.toggle(),
  i: () => viewer.toggleDetails(),
  m: viewer.showSimilar,
  c: viewer.copyPath,
  p: viewer.playOrPause,
  s: viewer.save,
};
const IN_GRID = {
  ArrowLeft: move,
  ArrowRight: move,
  ArrowUp: move,
  ArrowDown: move,
  Escape: () => (selection.isOn() ? selection.end() : focusSearch()),
  "/": focusSearch,
  "?": () => help.showModal(),
  d: duplicates.open,
  f: () => ($("#folder-filter").open = true),
  m: ({ target }) => target.hit && searchLike(target.hit),
  q: quarantine.open,
  t: () => $("#by-date").click(),
  x: (event) => event.target.hit && selection.toggle(event.target.hit, event),
};
const IN_SUGGESTIONS = {
  ArrowDown: (event) => words.mark(1) || move(event),
  ArrowUp: () => words.mark(-1),
  Escape: words.stopSuggesting,
};

function shortcuts(target) {
  if ($("#viewer").open) return { VIDEO: {}, BUTTON: IN_VIEWER }[target.tagName] ?? { ...IN_VIEWER, " ": viewer.playOrPause };
  if ($("dialog[open]")) return {};
  if (target === text) return words.isSuggesting() ? IN_SUGGESTIONS : { ArrowDown: move };
  return $("details[open]") ? { Escape: closeMenus } : IN_GRID;
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || !event.key) return;
  const action = shortcuts(event.target)[event.key.length === 1 ? event.key.toLowerCase() : event.key];
  if (!action) return;
  event.preventDefault();
  action(event);
});

$("#show-help").onclick = () => help.showModal();
help.onclick = ({ target }) => (target === help || target.closest(".close")) && help.close();
