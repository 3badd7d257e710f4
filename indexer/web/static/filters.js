// The folder, date and refinement menus.

import { current, go, without } from "./address.js";
import { get } from "./api.js";
import { $, debounced, element, folderOf, nameOf, shown } from "./dom.js";

export const FILTER_KEYS = ["in", "since", "until", "add", "not", "sort", "min_score"];
const WHOLE_DATE = /^(\d{4}(-\d\d){0,2})?$/;
const menus = [...document.querySelectorAll("#filters details")];
const fields = [...document.querySelectorAll("#filters .menu [name]")];
const folderText = $("#folder-text");
let request = null;

function dates({ since, until }) {
  if (since && until) return since === until ? since : `${since} to ${until}`;
  return (since && `From ${since}`) || (until && `Until ${until}`);
}

function refinements(query) {
  const { add, not, sort, min_score: least } = query;
  const parts = [add && `+ ${add}`, not && `− ${not}`, sort === "date" && "by date", least && `≥ ${least}`];
  return parts.filter(Boolean).join(", ");
}

function label(menu, chosen, otherwise) {
  $(`${menu} summary span`).textContent = shown(chosen || otherwise);
  $(`${menu} summary`).classList.toggle("chosen", Boolean(chosen));
}

export function show(query) {
  label("#folder-filter", query.in && nameOf(query.in), "All folders");
  label("#date-filter", dates(query), "Any date");
  label("#refine-filter", refinements(query), "Refine");
  for (const field of fields) if (field !== document.activeElement) field.value = query[field.name] ?? "";
  $("#clear").hidden = !FILTER_KEYS.some((key) => query[key]);
}

export function closeMenus() {
  const open = menus.find((menu) => menu.open);
  if (open?.contains(document.activeElement)) open.firstElementChild.focus();
  if (open) open.open = false;
  return Boolean(open);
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
  const button = choice("folder", { in: path }, element("b", {}, name), element("small", {}, place));
  button.classList.toggle("chosen", path === current().in);
  return button;
}

async function listFolders() {
  request?.abort();
  const { signal } = (request = new AbortController());
  let rows;
  try {
    rows = (await get("folders", { prefix: folderText.value }, signal)).map(folderChoice);
    if (!rows.length) rows = [element("p", {}, "No folder matches.")];
  } catch (error) {
    rows = [element("p", {}, shown(error.message))];
  }
  if (signal.aborted) return;
  if (!folderText.value) rows.unshift(choice("folder", { in: null }, element("b", {}, "All folders")));
  $("#folders").replaceChildren(...rows);
}

for (const field of fields) {
  const isDate = field.closest("#date-filter");
  const apply = () => go({ [field.name]: field.value.trim() }, field.name);
  // Half a date is not an error until the user says that it is finished.
  field.oninput = debounced(() => (!isDate || WHOLE_DATE.test(field.value.trim())) && apply(), 200);
  field.onchange = apply;
  field.onkeydown = (event) => {
    if (event.key !== "Enter" || field.tagName !== "INPUT") return;
    event.preventDefault();
    closeMenus();
  };
}

for (const menu of menus) {
  menu.ontoggle = () => {
    if (!menu.open) return;
    if (matchMedia("(hover: hover)").matches) menu.querySelector("input").focus();
    if (menu.contains(folderText)) listFolders();
  };
}

folderText.oninput = debounced(listFolders, 80);
$("#folder-filter .menu").onkeydown = async (event) => {
  const stops = [folderText, ...document.querySelectorAll("#folders button")];
  const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (move) {
    event.preventDefault();
    stops[stops.indexOf(event.target) + move]?.focus();
  } else if (event.key === "Enter" && event.target === folderText) {
    await listFolders();
    $("#folders button")?.click();
  }
};

const years = Array.from({ length: 8 }, (_, back) => String(new Date().getFullYear() - back));
$("#years").append(
  choice("pill", without(["since", "until"]), "Any date"),
  ...years.map((year) => choice("pill", { since: year, until: year }, year)),
);
$("#clear").onclick = () => go(without(FILTER_KEYS));
addEventListener("pointerdown", (event) => event.target.closest("#filters details[open]") || closeMenus());
