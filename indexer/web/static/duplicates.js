// Copies of a photo, side by side. The page deletes nothing: it lists the paths of the files that are ticked,
// which at first are those that the command calls spare.

import { current, onChange, replace } from "./address.js";
import { get, linked, post, unlessNoIndex } from "./api.js";
import { compare } from "./compare.js";
import { stars } from "./details.js";
import { $, bytes, copy, countOf, dateOf, element, folderOf, latest, nameOf, number, redraw, shown } from "./dom.js";
import { pill, sheet } from "./sheets.js";
import { isOffline, status } from "./status.js";
import { release, watch } from "./thumbnails.js";
import { LABELS } from "./tables.js";

const NOT_ON_A_CARD = ["taken", "camera", "sharpness"];
const MOST_REASONS = 20;
const list = $("#groups");
const paths = $("#ticked textarea");
const nextList = latest();
const byHand = new Map(); // Whether a file is ticked, by its ref.
const more = []; // The best file of a group, for each time that more of it was asked for.
let spare = true;

const ask = (state) => ({ in: state.in, exact: Boolean(state.exact), similar: Boolean(state.similar) });
const isTicked = (file) => byHand.get(file.ref) ?? (spare && file.state === "spare");

// Its facts, with those marked that the best copy lacks.
function facts(file, best) {
  return Object.entries(LABELS).flatMap(([name, label]) => {
    const [own, others] = [file, best].map((one) => [one[name] ?? []].flat().filter((item) => item && typeof item !== "object"));
    if (NOT_ON_A_CARD.includes(name) || !own.length) return [];
    const value = (item) => element(others.includes(item) ? "span" : "mark", {}, name === "rating" ? stars(item) : shown(String(item)));
    return element("span", { className: "fact" }, `${label}: `, ...own.flatMap((item) => [", ", value(item)]).slice(1));
  });
}

function card(file, place, files) {
  const hit = { ...file, offline: isOffline(file.path, false) };
  const properties = { className: "tile", hit, ariaLabel: `Compare ${shown(nameOf(file.path))}`, onclick: () => compare(files, place) };
  const verdict = hit.offline ? "Offline" : place === 0 ? "Best" : file.state === "spare" ? "Spare" : "Keep";
  const notes = [file.held && `It ${file.held}.`, file.extras.length && `It has ${file.extras.join(", ")}.`];
  const date = (label, time) => `${label} ${dateOf(time, { dateStyle: "medium", timeStyle: "short" })}`;
  const box = element("input", { type: "checkbox", checked: isTicked(file), disabled: file.state === "unread" });
  // A spare file that is ticked again is checked as the others are, not taken on the user's word.
  box.onchange = () => (box.checked && spare && file.state === "spare" ? byHand.delete(file.ref) : byHand.set(file.ref, box.checked));
  return element(
    "figure",
    {},
    element("button", properties),
    element("span", { className: verdict === "Best" ? "reason best" : "reason" }, verdict),
    element(
      "figcaption",
      {},
      element("label", {}, box, element("b", {}, shown(nameOf(file.path)))),
      element("span", {}, `${file.width} × ${file.height} · ${bytes(file.size)}`),
      element("span", {}, file.taken ? date("Taken", file.taken) : "No camera date"),
      element("span", {}, date("Saved", file.modified)),
      ...facts(file, files[0]),
      ...notes.filter(Boolean).map((note) => element("span", { className: "held" }, shown(note))),
      element("small", {}, shown(folderOf(file.path))),
    ),
  );
}

function group({ exact, files, count, freed }) {
  const title = `${number(count)} ${exact ? "identical files" : "versions"}`;
  const head = element("div", { className: "head" }, element("h3", {}, title), element("span", {}, freed ? `${bytes(freed)} to free` : ""));
  const rest = count > files.length ? [pill(`Show more: ${number(count - files.length)} left`, () => more.push(files[0].id) && load())] : [];
  return element("li", {}, head, element("div", { className: "copies" }, ...files.map(linked).map(card)), ...rest);
}

function draw({ groups, total, freed }, state) {
  const kinds = [["Copies"], ["Identical only", "1"], ["Edited too", undefined, "1"]];
  const choice = ([label, exact, similar]) => pill(label, () => replace({ exact, similar, page: null }), exact === state.exact && similar === state.similar);
  redraw($("#duplicate-kinds"), [state.exact, state.similar], () => kinds.map(choice));
  $("#show-ticked").hidden = !total;
  $("#tick-all").hidden = !total || Boolean(state.similar);
  const tiles = () => list.querySelectorAll(".tile");
  tiles().forEach(release);
  redraw(list, groups, () => groups.map(group));
  tiles().forEach(watch);
  const where = state.in ? ` in ${shown(state.in.map(nameOf).join(", "))}` : "";
  const spares = state.similar ? "Mirrored, cropped and brightened versions count too, so none is ticked for you." : `The spare files take ${bytes(freed)}.`;
  return total ? `${countOf(total, "group")}${where}. ${spares}` : `No duplicates${where}.`;
}

export const { open, show, load } = sheet("duplicates", {
  size: 30,
  ask,
  fetch: (values, signal) => get("api/duplicates", { ...values, more }, signal).catch(unlessNoIndex({ groups: [], total: 0 })),
  draw,
  waiting: "Looking for copies. In a large library this takes a while.",
  mayFollow: () => !status.building, // The search reads files, so it waits for the end of a build.
});

// The server looks at the files again, which can take long. So the list is shown first, and copied on a click.
async function showTicked() {
  const [signal, note] = [nextList(), $("#ticked .note")];
  const refs = (state) => [...byHand].filter(([, isOn]) => isOn === state).map(([ref]) => ref);
  const fill = (text, lines = [], reasons = []) => {
    [note.textContent, paths.value] = [shown(text), lines.map((line) => `${line}\n`).join("")];
    $("#copy-ticked").disabled = $("#save-ticked").disabled = !lines.length;
    $("#ticked ul").replaceChildren(...reasons.slice(0, MOST_REASONS).map((reason) => element("li", {}, `Not listed: ${shown(reason)}`)));
  };
  fill("Checking the files…");
  $("#ticked").showModal();
  const chosen = { spare, ticked: refs(true), unticked: refs(false).map((ref) => parseInt(ref)) };
  const answer = await post("api/ticked", { ...ask(current()), ...chosen }, signal).catch((error) => error);
  if (signal.aborted) return;
  if (answer instanceof Error) return fill(answer.message);
  const { paths: lines, size, left_out: reasons } = answer;
  fill(`${countOf(lines.length, "file")}, ${bytes(size)}.${reasons.length ? ` ${number(reasons.length)} left out.` : ""}`, lines, reasons);
}

$("#show-duplicates").onclick = open;
$("#show-ticked").onclick = showTicked;
$("#tick-all").onclick = ({ target }) => {
  spare = !spare;
  byHand.clear();
  target.textContent = spare ? "Untick all" : "Tick the spare files";
  for (const figure of list.querySelectorAll("figure")) figure.querySelector("input").checked = isTicked(figure.firstChild.hit);
};
$("#copy-ticked").onclick = ({ target }) => copy(paths.value, target);
$("#save-ticked").onclick = () => {
  const href = URL.createObjectURL(new Blob([paths.value], { type: "text/plain" }));
  element("a", { href, download: "duplicates.txt" }).click();
  URL.revokeObjectURL(href);
};
$("#ticked .close").onclick = () => $("#ticked").close();
$("#ticked").onclose = nextList;
onChange((state) => state.view === "duplicates" || $("#ticked").close());
