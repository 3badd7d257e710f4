// The files that builds leave alone, each with its reason and evidence.

import { go, leave } from "./address.js";
import { get } from "./api.js";
import { $, element, folderOf, nameOf, number, shown } from "./dom.js";

const dialog = $("#quarantine");
const list = $("#quarantined");
let request = null;

function row({ path, reason, detail, attempts }) {
  const tries = attempts > 1 ? ` Tried ${attempts} times.` : "";
  return element(
    "li",
    {},
    element("b", {}, shown(nameOf(path))),
    element("span", { className: "reason" }, reason),
    element("small", {}, shown(folderOf(path))),
    element("p", {}, shown(detail) + tries),
  );
}

function reasonChoices(reasons, chosen) {
  const counted = Object.entries(reasons).map(([reason, count]) => [reason, `${reason} ${number(count)}`]);
  return [[null, "All"], ...counted].map(([reason, label]) => {
    const className = reason === chosen ? "pill chosen" : "pill";
    return element("button", { className, onclick: () => load(reason, 0) }, label);
  });
}

async function load(reason, offset) {
  request?.abort();
  const { signal } = (request = new AbortController());
  try {
    const { reasons, total, files } = await get("quarantine", { reason, offset }, signal);
    if (!offset) list.replaceChildren();
    list.append(...files.map(row));
    $("#reasons").replaceChildren(...(Object.keys(reasons).length > 1 ? reasonChoices(reasons, reason) : []));
    $("#quarantine-note").textContent = total ? "" : "Nothing is in quarantine.";
    $("#quarantine-more").hidden = list.children.length >= total;
    $("#quarantine-more").onclick = () => load(reason, list.children.length);
  } catch (error) {
    if (!signal.aborted) $("#quarantine-note").textContent = shown(error.message);
  }
}

export const open = () => go({ view: "quarantine" }, "view");

export function show({ view }) {
  if (view !== "quarantine") return dialog.close();
  if (dialog.open) return;
  dialog.showModal();
  load(null, 0);
}

$("#show-quarantine").onclick = open;
dialog.onclick = ({ target }) => (target === dialog || target.closest(".close")) && leave("view");
dialog.oncancel = (event) => {
  event.preventDefault();
  leave("view");
};
