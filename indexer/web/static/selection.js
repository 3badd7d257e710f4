// Choosing photos, and downloading their original files.

import { linked, post } from "./api.js";
import { $, element, latest, number } from "./dom.js";
import { report } from "./problems.js";
import { onRevision, status } from "./status.js";

const chosen = new Map();
const nextSignal = latest();
let isSelecting = false;
let lastKey = null;

export const isOn = () => isSelecting;

export function mark(tile) {
  tile.ariaPressed = isSelecting ? String(chosen.has(tile.hit.key)) : null;
}

function show() {
  document.body.classList.toggle("selecting", isSelecting);
  $("#selection").hidden = !isSelecting;
  $("#selection span").textContent = chosen.size ? `${number(chosen.size)} selected` : "Choose photos";
  $("#download-selection").disabled = !chosen.size;
  document.querySelectorAll("#grid .tile").forEach(mark);
}

// With Shift, also all since the last one.
export function toggle(hit, { shiftKey } = {}) {
  if (!status?.originals) return;
  const hits = [...document.querySelectorAll("#grid .tile")].map((tile) => tile.hit);
  const [from, to] = [lastKey, hit.key].map((key) => hits.findIndex((other) => other.key === key));
  const range = shiftKey && from >= 0 ? hits.slice(Math.min(from, to), Math.max(from, to) + 1) : [hit];
  const isAdded = !chosen.has(hit.key);
  for (const { key, ref } of range) chosen[isAdded ? "set" : "delete"](key, ref);
  [isSelecting, lastKey] = [true, hit.key];
  show();
}

export function end() {
  [isSelecting, lastKey] = [false, null];
  chosen.clear();
  show();
}

// An edited photo stays chosen. One that has gone is let go, as it has no tile to undo the choice by.
async function follow() {
  const signal = nextSignal();
  if (status.building || !chosen.size) return; // A photo that has moved may not be back in the index yet.
  const keys = [...chosen.keys()];
  const found = await post("api/links", { refs: [...chosen.values()] }, signal).catch(() => null);
  if (!found || signal.aborted) return;
  keys.forEach((key, at) => chosen.delete(key) && found[at] && chosen.set(linked(found[at]).key, linked(found[at]).ref));
  show();
}

// Their address, or nothing if they cannot be had. The page then says why.
export async function originals(refs, signal) {
  const answer = await post("api/originals", { refs }, signal).catch((error) => error);
  if (!signal?.aborted) report("action", answer instanceof Error ? answer : null);
  return answer.address;
}

export async function download(refs) {
  const href = await originals(refs);
  if (href) element("a", { href, download: "" }).click();
}

onRevision(follow);
$("#select").onclick = () => {
  isSelecting = true;
  show();
};
$("#download-selection").onclick = () => download([...chosen.values()]);
$("#end-selection").onclick = end;
