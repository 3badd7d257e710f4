// The files that builds leave alone, each with its reason and evidence.

import { replace } from "./address.js";
import { commands, get, unlessNoIndex } from "./api.js";
import { $, element, folderOf, nameOf, number, redraw, shown } from "./dom.js";
import { pill, sheet } from "./sheets.js";
import { manage, onStatus, status } from "./status.js";

function row({ path, reason, detail, attempts }) {
  const tries = attempts > 1 ? ` Tried ${attempts} times.` : "";
  return element(
    "li",
    {},
    element("b", {}, shown(nameOf(path))),
    element("span", { className: "reason" }, reason),
    element("small", {}, shown(folderOf(path))),
    element("p", {}, shown(detail) + tries),
    ...(status?.manage ? [pill("Release", (event) => manage(event, "release", { path }))] : []),
  );
}

function draw({ reasons, total, files }, { reason: chosen }) {
  const counted = Object.entries(reasons).sort(([, a], [, b]) => b - a).map(([reason, count]) => [reason, `${reason} ${number(count)}`]);
  const choices = counted.length > 1 || chosen ? [[undefined, "All"], ...counted] : [];
  redraw($("#reasons"), [choices, chosen], () => {
    return choices.map(([reason, label]) => pill(label, () => replace({ reason, page: null }), reason === chosen));
  });
  redraw($("#quarantined"), [files, status?.manage], () => files.map(row));
  return total ? "" : chosen ? "No file has this reason now." : "Nothing is in quarantine.";
}

// With those on a drive that the last build missed, as it may be back.
async function fetch({ reason, top, offset }, signal) {
  const all = await get("v1/quarantine", { offline: true }, signal).catch(unlessNoIndex([]));
  const reasons = {};
  for (const file of all) reasons[file.reason] = (reasons[file.reason] ?? 0) + 1;
  const chosen = all.filter((file) => !reason || file.reason === reason);
  return { reasons, total: chosen.length, files: chosen.slice(offset, offset + top) };
}

export const { open, show } = sheet("quarantine", { size: 100, ask: ({ reason }) => ({ reason }), fetch, draw });

onStatus(() => {
  redraw($("#release"), [status.manage, commands.release], () => {
    return status.manage ? ["The next build tries a released file again."] : ["To try one again: ", element("code", {}, commands.release)];
  });
});
$("#show-quarantine").onclick = $("#quarantine-count").onclick = open;
