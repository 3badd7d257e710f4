// Two things drive the page: the address (address.js) and the index's revision (status.js).

import { announce, onChange, searchOf, start } from "./address.js";
import { $ } from "./dom.js";
import * as duplicates from "./duplicates.js";
import * as example from "./example.js";
import * as filters from "./filters.js";
import * as grid from "./grid.js";
import "./keyboard.js";
import * as problems from "./problems.js";
import * as quarantine from "./quarantine.js";
import { describe } from "./results.js";
import { onStatus, poll } from "./status.js";
import * as timeline from "./timeline.js";
import * as viewer from "./viewer.js";
import * as words from "./words.js";

let lastView = null;

// What an action said of one view is not about the next.
function forgetProblem(state) {
  const view = [searchOf(state), state.view, state.photo].join();
  if (view !== lastView) problems.report("action");
  lastView = view;
}

$("#home").onclick = (event) => {
  if (event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  start({});
  scrollTo(0, 0);
};

// The large view comes before the grid: as it closes, it may ask the grid to stay where it is.
for (const part of [words, example, filters, timeline, viewer, grid, quarantine, duplicates]) onChange(part.show);
onChange(forgetProblem);
grid.onDrawn(() => describe(grid.isCurrent() ? grid.answer : null));
onStatus(() => grid.isCurrent() && describe(grid.answer));
announce(true);
poll();
