// Every shortcut. The list that the user sees is in index.html.

import { searchLike } from "./address.js";
import { $ } from "./dom.js";
import { closeMenus } from "./filters.js";
import * as grid from "./grid.js";
import * as quarantine from "./quarantine.js";
import * as viewer from "./viewer.js";

const text = $("#text");
const help = $("#help");

function focusSearch() {
  text.focus();
  text.select();
}

function move({ key, target }) {
  const next = grid.neighbour(target, key);
  if (next) next.focus({ preventScroll: true });
  else if (key === "ArrowUp") focusSearch();
  next?.scrollIntoView({ block: "nearest" });
}

const IN_VIEWER = {
  ArrowLeft: () => viewer.step(-1),
  ArrowRight: () => viewer.step(1),
  m: viewer.showSimilar,
  c: viewer.copyPath,
};
const IN_GRID = {
  ArrowLeft: move,
  ArrowRight: move,
  ArrowUp: move,
  ArrowDown: move,
  Escape: focusSearch,
  "/": focusSearch,
  "?": () => help.showModal(),
  f: () => ($("#folder-filter").open = true),
  m: ({ target }) => target.dataset.id && searchLike({ like: target.dataset.id }),
  q: quarantine.open,
};

function shortcuts(target) {
  if ($("#viewer").open) return IN_VIEWER;
  if ($("dialog[open]")) return {};
  if (target === text) return { ArrowDown: move };
  return $("#filters details[open]") ? { Escape: closeMenus } : IN_GRID;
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
