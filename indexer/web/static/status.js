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
const dismissed = new Set();
const [watchers, followers] = [[], []];

export const onStatus = (watcher) => watchers.push(watcher);
export const onRevision = (follower) => followers.push(follower);

function summary({ building, now: { indexed, offline }, pending }) {
  if (building && pending) return `Indexing: ${number(indexed)} of ${countOf(indexed + pending, "photo")}`;
  const rest = [pending && `${number(pending)} pending`, offline && `${number(offline)} offline`];
  const held = `${countOf(indexed, "photo")} indexed`;
  return [held, building && "looking for more", ...rest].filter(Boolean).join(" · ");
}

export async function manage(action, values) {
  try {
    await post(action, values);
    report("action");
  } catch (error) {
    report("action", error);
  }
  await poll();
}

function notice({ text, needs_build: needsBuild, filter }) {
  const dismiss = () => {
    dismissed.add(text);
    showNotices();
  };
  const button = (label, onclick) => element("button", { className: "pill", onclick }, label);
  const actions = [
    needsBuild && status.manage && button("Build now", () => manage("build")),
    filter && button("Show those photos", () => go(filter)),
    button("Dismiss", dismiss),
  ];
  return element("p", {}, element("span", {}, shown(text)), ...actions.filter(Boolean));
}

export function showNotices(notices = ofSearch) {
  ofSearch = notices;
  const standing = status?.notices ?? [];
  const all = [...(status?.advice ?? []), ...standing.map((text) => ({ text })), ...notices.filter(({ text }) => !standing.includes(text))];
  for (const text of dismissed) if (!all.some((other) => other.text === text)) dismissed.delete(text);
  redraw($("#notices"), all.filter(({ text }) => !dismissed.has(text)), (left) => left.map(notice));
}

function render() {
  const { building, indexed, pending, quarantined } = status;
  $("#summary").textContent = summary(status);
  $("#summary").classList.toggle("live", building && !isCut);
  Object.assign($("#progress"), { hidden: !building || isCut, max: indexed + pending || 1, value: indexed });
  $("#quarantine-count").hidden = !quarantined;
  $("#quarantine-count span").textContent = `${number(quarantined)} in quarantine`;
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
    const answer = await get("status", {}, AbortSignal.timeout(PATIENCE_MILLISECONDS)).catch((error) => error);
    if (mine !== polls) return;
    isCut = answer instanceof Error;
    report("status", isCut ? answer : null, poll);
    if (!isCut) status = answer;
    Object.assign(commands, status?.commands);
    if (status) render();
    const isBehind = !isCut && (network.wasCut || before?.revision !== status.revision);
    network.wasCut = isCut;
    if (isBehind) followers.forEach((follower) => follower());
  }
  timer = setTimeout(poll, status?.building || isCut ? 1000 : 2000);
}

addEventListener("online", poll);
document.addEventListener("visibilitychange", poll);
$("#build").onclick = () => manage("build");
$("#stop").onclick = () => manage("stop");
