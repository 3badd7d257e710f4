// Controls change the address, and everything on the page is drawn from the address.

import { announce, current, go, onChange, without } from "./address.js";
import { $, debounced, shown } from "./dom.js";
import * as example from "./example.js";
import * as filters from "./filters.js";
import * as grid from "./grid.js";
import "./keyboard.js";
import * as quarantine from "./quarantine.js";
import { poll } from "./status.js";
import * as viewer from "./viewer.js";

const UNFINISHED_WEIGHT = /::?-?\.?$/;
const text = $("#text");
let showing = "";

function showText({ q = "" }) {
  document.title = q ? `${shown(q)} – indexer` : "indexer";
  if (q !== showing) text.value = showing = q; // Never undoes what is being typed.
}

function search(q) {
  showing = q;
  go({ q }, "typing");
}

text.oninput = debounced(() => search(text.value.trim().replace(UNFINISHED_WEIGHT, "")), 120);
$("#search").onsubmit = (event) => {
  event.preventDefault();
  search(text.value.trim());
  history.replaceState(null, ""); // Enter ends a step, so that Back returns to this search.
  if (!matchMedia("(hover: hover)").matches) text.blur(); // Puts a phone's keyboard away.
};
$("#home").onclick = (event) => {
  if (event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  go(without(Object.keys(current())));
};

[showText, example.show, filters.show, grid.show, viewer.show, quarantine.show].forEach(onChange);
announce();
poll();
