// The menus, and a chip for each filter by fact.

import { FILTER_KEYS, current, filterOf, go, without } from "./address.js";
import { get, unlessNoIndex } from "./api.js";
import { $, element, folderOf, icon, latest, monthOf, nameOf, number, redraw, shown } from "./dom.js";
import { bind } from "./fields.js";
import { browsed } from "./listing.js";
import { onRevision } from "./status.js";

const CLEARED = [...FILTER_KEYS, "add", "not", "min_score", "unstack"];
const WHOLE_DATE = /^(\d{4}(-\d\d){0,2})?$/;
const FOLDERS_AT_ONCE = 50;
const IN_MENUS = ["in", "since", "until"]; // Their menus show them, so they have no chips.
const menus = [...document.querySelectorAll("details")];
const folderText = $("#folder-text");
const [nextFolders, nextMonths] = [latest(), latest()];
let folderTimer = null;
let months = [];

export function valueOf(key, value) {
  if (key === "name" && value.endsWith("*")) return shown(`all that start with ${value.slice(0, -1)}`);
  return shown(Object.hasOwn(filterOf(key).names, value) ? filterOf(key).names[value] : value);
}

function dates({ since, until }) {
  if (since && until) return since === until ? since : `${since} to ${until}`;
  return (since && `From ${since}`) || (until && `Until ${until}`);
}

function refinements({ add, not, min_score: least, unstack }) {
  return [add && `+ ${add}`, not && `− ${not}`, least && `≥ ${least}`, unstack && "no stacks"].filter(Boolean).join(", ");
}

function label(menu, chosen, otherwise) {
  $(`${menu} summary span`).textContent = shown(chosen || otherwise);
  $(`${menu} summary`).classList.toggle("chosen", Boolean(chosen));
}

function chip([key, value]) {
  const onclick = () => go({ [key]: [current()[key]].flat().filter((other) => other !== value) });
  const words = `${filterOf(key).label}: ${valueOf(key, value)}`;
  const properties = { className: "pill chosen", onclick, title: words, ariaLabel: `Remove ${words}` };
  return element("button", properties, element("span", {}, words), icon("close"));
}

export function show(state) {
  label("#folder-filter", state.in?.map(nameOf).join(", "), "All folders");
  label("#date-filter", dates(state), "Any date");
  label("#refine-filter", refinements(state), "Refine");
  const facts = FILTER_KEYS.filter((key) => !IN_MENUS.includes(key)).flatMap((key) => [state[key] ?? []].flat().map((value) => [key, value]));
  redraw($("#facts"), facts, () => facts.map(chip));
  $("#clear").hidden = !CLEARED.some((key) => state[key]);
  if ($("#date-filter").open) showYears();
}

export function closeMenus() {
  const open = menus.find((menu) => menu.open);
  if (open?.contains(document.activeElement)) open.firstElementChild.focus();
  if (open) open.open = false;
}

function choice(className, changes, ...children) {
  const onclick = () => {
    closeMenus();
    go(changes);
  };
  return element("button", { className, onclick }, ...children);
}

function folderChoice(path) {
  const [name, place] = [nameOf(path), folderOf(path)].map(shown);
  const className = current().in?.includes(path) ? "row chosen" : "row";
  return choice(className, { in: path }, element("b", {}, name), element("small", {}, place));
}

// Returns the first folder, if these are still the ones that are wanted.
async function listFolders(top = FOLDERS_AT_ONCE) {
  clearTimeout(folderTimer);
  const [signal, words] = [nextFolders(), folderText.value.trim()];
  const { folders = [], total = 0, message } = await get("api/folders", { words, top }, signal).catch(unlessNoIndex({})).catch((error) => error);
  if (signal.aborted) return null;
  const more = element("button", { className: "row more", onclick: () => listFolders(2 * top) });
  more.textContent = `${number(folders.length)} of ${number(total)} folders. Show more`;
  redraw($("#folders"), [folders, total, message, words, current().in], () => [
    !words && choice("row", { in: null }, element("b", {}, "All folders")),
    ...folders.map(folderChoice),
    total > folders.length && more,
    !total && element("p", {}, shown(message ?? "No folder matches.")),
  ]);
  return $("#folders button");
}

// The library's years, and the months of the one that is chosen.
function showYears() {
  const { since, until } = current();
  const years = new Map();
  for (const { month, count } of months) years.set(month.slice(0, 4), (years.get(month.slice(0, 4)) ?? 0) + count);
  const period = (value, name, count, closes) => {
    const className = since === value && until === value ? "pill chosen" : "pill";
    const button = choice(className, { since: value, until: value }, name, element("small", {}, number(count)));
    return closes ? button : Object.assign(button, { onclick: () => go({ since: value, until: value }) });
  };
  redraw($("#years"), [months, since, until], () => [
    choice("pill", without(["since", "until"]), "Any date"),
    ...[...years].map(([year, count]) => period(year, year, count, false)),
  ]);
  const ofYear = months.filter(({ month }) => [since, until].every((end) => end?.slice(0, 4) === month.slice(0, 4)));
  redraw($("#months"), [ofYear.reverse(), since, until], () => {
    return ofYear.map(({ month, count }) => period(month, monthOf(month, { month: "short" }), count, true));
  });
}

async function listYears() {
  const signal = nextMonths();
  const found = await browsed({ ...current(), since: null, until: null, sort: "date" }, { reach: 1 }, signal).catch(() => ({}));
  if (signal.aborted) return;
  months = found.months ?? [];
  showYears();
}

function fillOpenMenu() {
  if ($("#folder-filter").open) listFolders();
  if ($("#date-filter").open) listYears();
}

for (const field of document.querySelectorAll("#filters .menu [name]")) {
  // Half a date is not an error until the user says that it is finished.
  const sofar = field.closest("#date-filter") ? (text) => (WHOLE_DATE.test(text) ? text : null) : undefined;
  const finish = bind(field, field.name, { sofar });
  field.onkeydown = (event) => {
    if (event.key !== "Enter" || field.tagName !== "INPUT") return;
    event.preventDefault();
    finish();
    closeMenus();
  };
}

for (const menu of menus) {
  menu.ontoggle = () => {
    if (!menu.open && menu.contains(folderText)) folderText.value = "";
    if (!menu.open) return;
    if (matchMedia("(hover: hover)").matches) menu.querySelector("input")?.focus();
    fillOpenMenu();
  };
}

folderText.oninput = () => {
  clearTimeout(folderTimer);
  folderTimer = setTimeout(listFolders, 80);
};
$("#folder-filter .menu").onkeydown = async (event) => {
  const stops = [folderText, ...document.querySelectorAll("#folders button")];
  const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (move) {
    event.preventDefault();
    stops[stops.indexOf(event.target) + move]?.focus();
  } else if (event.key === "Enter" && event.target === folderText) {
    event.preventDefault();
    (await listFolders())?.click();
  }
};

onRevision(() => $("#date-filter").open && listYears());
$("#clear").onclick = () => go(without(CLEARED));
for (const menu of document.querySelectorAll("header nav .menu")) menu.addEventListener("click", ({ target }) => target.closest("button") && closeMenus(), true);
