// Follows the index. When its revision changes, or after a cut, all that is on the screen asks again.

import { go } from "./address.js";
import { commands, get, network, post } from "./api.js";
import { $, countOf, element, number, redraw, shown } from "./dom.js";
import { report } from "./problems.js";

const PATIENCE_MILLISECONDS = 15_000;

export let status = null;
let isCut = false;
let [timer, polls] = [null, 0];
let ofSearch = [];
const [dismissed, underway] = [new Set(), new Set()];
const [watchers, followers] = [[], []];

export const onStatus = (watcher) => watchers.push(watcher);
export const onRevision = (follower) => followers.push(follower);

let notePolled = null;
export const firstPoll = new Promise((resolve) => (notePolled = resolve));

// By the drives as they are now. `wasOffline` is what the last build saw.
export function isOffline(path, wasOffline) {
  const isIn = (folder) => path.startsWith(folder) && /[\\/]/.test(path[folder.length] + folder.at(-1));
  return status?.away.some(isIn) || (wasOffline && !status?.back.some(isIn));
}

function summary({ building, watching, indexed, offline, pending }) {
  if (building && pending) return `Indexing: ${number(indexed)} of ${countOf(indexed + pending, "photo")}`;
  const rest = [pending && `${number(pending)} pending`, offline && `${number(offline)} offline`];
  const held = `${countOf(indexed, "photo")} indexed`;
  return [held, building ? "looking for more" : watching && "watching for more", ...rest].filter(Boolean).join(" · ");
}

// The second click of a double one could land on the next file's button.
export async function manage(click, action, values) {
  const name = JSON.stringify([action, values]);
  if (click.detail > 1 || underway.has(name)) return;
  underway.add(name);
  try {
    await post(`api/${action}`, values);
    report("action");
  } catch (error) {
    report("action", error);
  }
  await poll();
  underway.delete(name);
}

function notice({ text, needs_build: needsBuild, filter }, isLasting) {
  const dismiss = () => {
    dismissed.add(text);
    showNotices();
  };
  const button = (label, onclick) => element("button", { className: "pill", onclick }, label);
  const actions = [
    needsBuild && status.manage && button("Build now", (event) => manage(event, "build")),
    filter && button("Show those photos", () => go(filter)),
    !isLasting && button("Dismiss", dismiss),
  ];
  return element("p", {}, element("span", {}, shown(text)), ...actions.filter(Boolean));
}

export function showNotices(notices = ofSearch) {
  ofSearch = notices;
  const standing = status?.notices ?? [];
  const all = [...(status?.advice ?? []), ...standing.map((text) => ({ text })), ...notices.filter(({ text }) => !standing.includes(text))];
  for (const text of dismissed) if (!all.some((other) => other.text === text)) dismissed.delete(text);
  redraw($("#notices"), all.filter(({ text }) => !dismissed.has(text)), (left) => left.map((each) => notice(each)));
}

function render() {
  const { building, indexed, pending, quarantined } = status;
  $("#summary").textContent = summary(status);
  $("#summary").classList.toggle("live", building && !isCut);
  Object.assign($("#progress"), { hidden: !building || isCut, max: indexed + pending || 1, value: indexed });
  $("#quarantine-count").hidden = !quarantined;
  $("#quarantine-count b").textContent = number(quarantined);
  $("#quarantine-count").ariaLabel = `${number(quarantined)} in quarantine`;
  const labels = [...new Set(status.advice.map(({ label }) => label))].join(" · ");
  Object.assign($("#attention"), labels ? { hidden: false } : { hidden: true, open: false });
  $("#attention summary").ariaLabel = $("#attention span").textContent = labels;
  redraw($("#attention .menu"), status.advice, (all) => all.map((each) => notice(each, true)));
  $("#show-quarantine small").textContent = quarantined ? number(quarantined) : "";
  $("#build").hidden = !status.manage || building || !status.roots.length;
  $("#stop").hidden = !status.can_stop;
  document.body.classList.toggle("originals", status.originals);
  showNotices();
  watchers.forEach((watcher) => watcher());
}

export async function poll() {
  const [mine, before] = [++polls, status];
  clearTimeout(timer);
  if (!document.hidden || !status) {
    const answer = await get("api/status", {}, AbortSignal.timeout(PATIENCE_MILLISECONDS)).catch((error) => error);
    if (mine !== polls) return;
    isCut = answer instanceof Error;
    report("status", isCut ? answer : null, poll);
    if (!isCut) status = answer;
    Object.assign(commands, status?.commands);
    notePolled();
    if (status) render();
    const isBehind = !isCut && (network.wasCut || before?.revision !== status.revision);
    network.wasCut = isCut;
    if (isBehind) followers.forEach((follower) => follower());
  }
  timer = setTimeout(poll, status?.building || isCut ? 1000 : 2000);
}

addEventListener("online", poll);
document.addEventListener("visibilitychange", poll);
$("#build").onclick = (event) => manage(event, "build");
$("#stop").onclick = (event) => manage(event, "stop");
