// Copies of a photo, side by side. The page deletes nothing: it hands over the paths of the spare files,
// which are those that the command calls spare.

import { current, only, replace } from "./address.js";
import { commands, get } from "./api.js";
import { $, bytes, copy, countOf, dateOf, element, folderOf, nameOf, number, redraw, shown } from "./dom.js";
import { report } from "./problems.js";
import { pill, sheet } from "./sheets.js";
import { status } from "./status.js";
import { release, watch } from "./thumbnails.js";

const STATES = { missing: "Not found", offline: "Offline" };
const list = $("#groups");
const ask = (state) => only(["in", "exact"], state);

// The server looks at the files again, so that the copy that stays is one that is there.
async function copyLesser(values, button) {
  try {
    const { paths, left_out: leftOut } = await get("lesser-copies", { ...ask(current()), ...values });
    if (!paths.length && !leftOut) throw new Error(`Nothing to copy: these files, or what is beside them, have changed since they were shown. Run: ${commands.resume}`);
    copy(paths.join("\n"), button);
    const remark = `Left out ${countOf(leftOut, "path")} that one line of text cannot hold.`;
    report("action", leftOut ? new Error(remark) : null);
  } catch (error) {
    report("action", error);
  }
}

function card(file, place) {
  const tile = Object.assign(element("div", { className: "tile" }), { hit: { ...file, offline: file.state === "offline" } });
  const verdict = STATES[file.state] ?? (place === 0 ? "Best" : file.is_lesser ? "Spare" : "Keep");
  const notes = [file.held && `It ${file.held}.`, file.extras.length && `It has ${file.extras.join(", ")}.`];
  const date = (label, time) => `${label} ${dateOf(time, { dateStyle: "medium", timeStyle: "short" })}`;
  return element(
    "figure",
    {},
    tile,
    element("span", { className: verdict === "Best" ? "reason best" : "reason" }, verdict),
    element(
      "figcaption",
      {},
      element("b", {}, shown(nameOf(file.path))),
      element("span", {}, `${file.width} × ${file.height} · ${bytes(file.size)}`),
      element("span", {}, file.taken ? date("Taken", file.taken) : "No camera date"),
      element("span", {}, date("Saved", file.modified)),
      ...notes.filter(Boolean).map((note) => element("span", { className: "held" }, shown(note))),
      element("small", {}, shown(folderOf(file.path))),
    ),
  );
}

function group({ exact, files, count, freed }) {
  const title = `${number(count)} ${exact ? "identical files" : "versions"}`;
  const button = pill("Copy spare paths", () => copyLesser({ of: files[0].path }, button));
  button.hidden = !freed;
  const head = element("div", { className: "head" }, element("h3", {}, title), element("span", {}, `${bytes(freed)} to free`), button);
  const rest = count > files.length ? [element("p", {}, `and ${number(count - files.length)} more`)] : [];
  return element("li", {}, head, element("div", { className: "copies" }, ...files.map(card), ...rest));
}

function draw({ groups, total, freed }, state) {
  const kinds = [[undefined, "All"], ["1", "Identical only"]];
  redraw($("#duplicate-kinds"), [state.exact], () => {
    return kinds.map(([exact, label]) => pill(label, () => replace({ exact, page: null }), exact === state.exact));
  });
  $("#copy-lesser").hidden = !freed;
  const tiles = () => list.querySelectorAll(".tile");
  tiles().forEach(release);
  redraw(list, groups, () => groups.map(group));
  tiles().forEach(watch);
  const where = state.in ? ` in ${shown(state.in.map(nameOf).join(", "))}` : "";
  return total ? `${countOf(total, "group")}${where}. The spare files take ${bytes(freed)}.` : `No duplicates${where}.`;
}

export const { open, show } = sheet("duplicates", {
  size: 30,
  ask,
  draw,
  waiting: "Looking for copies. In a large library this takes a while.",
  mayFollow: () => !status.building, // The search reads files, so it waits for the end of a build.
});

$("#show-duplicates").onclick = open;
$("#copy-lesser").onclick = ({ target }) => copyLesser({}, target);
