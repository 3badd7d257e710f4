// What is said about the results: where the matches end, the months, and why there are none.

import { FILTER_KEYS, current, filterOf, go } from "./address.js";
import { commands, worded } from "./api.js";
import { $, countOf, element, latest, monthOf, number } from "./dom.js";
import { valueOf } from "./filters.js";
import { browsed } from "./listing.js";
import { showNotices, status } from "./status.js";

const nextSignal = latest();
let explained = null;

const chosenKeys = () => FILTER_KEYS.filter((key) => current()[key]);
const named = (key) => `${filterOf(key).label}: ${[current()[key]].flat().map((value) => valueOf(key, value)).join(", ")}`;

// The hits in runs. A run has a heading if its first photo is in the window.
export function sectionsOf({ hits, start, matches, dated, months }) {
  const starts = [{ rank: 0, heading: null }];
  if (matches) {
    const title = matches === 1 ? "The one likely match is above" : `The ${number(matches)} likely matches end here`;
    starts.push({ rank: matches, heading: { kind: "line", title, remark: "This is a guess, and more may follow" } });
  }
  if (dated) starts.push({ rank: dated, heading: { kind: "line", title: `The best ${dated} are above, by date`, remark: "" } });
  for (const { month, count, rank } of months ?? []) {
    starts.push({ rank, heading: { kind: "month", title: monthOf(month), remark: countOf(count, "photo") } });
  }
  const runs = starts.map(({ rank, heading }, at) => {
    const end = starts[at + 1]?.rank ?? Infinity;
    return { heading: rank >= start ? heading : null, hits: hits.filter((hit) => hit.rank >= rank && hit.rank < end) };
  });
  return runs.filter((run) => run.hits.length);
}

function emptiness() {
  const { indexed, offline, pending, quarantined, building } = status;
  if (indexed + offline > 0) {
    const filters = chosenKeys().map(named);
    return ["No photos match", filters.length ? `None passes ${filters.length > 1 ? "all of " : ""}${filters.join(" · ")}` : ""];
  }
  if (building) return ["Indexing has begun", "Photos appear here as soon as they are ready."];
  if (pending) return [`${countOf(pending, "photo")} found, none indexed yet`, `To go on: ${commands.resume}`];
  if (quarantined) return ["No photo could be read", "The quarantine has the reason for each."];
  return ["No photos yet", `Add some with: ${commands.build}`];
}

// Offers to drop each filter without which there would be photos.
async function explain(answer) {
  if (explained === (explained = answer)) return;
  const signal = nextSignal();
  $("#empty .chips").replaceChildren();
  for (const key of answer?.hits.length === 0 ? chosenKeys() : []) {
    const { total } = await browsed({ ...current(), [key]: null, sort: null }, { reach: 1 }, signal).catch(() => ({}));
    if (signal.aborted) return;
    const label = [element("span", {}, `Without “${named(key)}”`), element("small", {}, number(total ?? 0))];
    if (total) $("#empty .chips").append(element("button", { className: "pill", onclick: () => go({ [key]: null }) }, ...label));
  }
}

// `answer` is null while the screen does not show what the address asks for.
export function describe(answer) {
  $("#nothing").hidden = !(answer?.matches === 0 && answer.hits.length);
  $("#empty").hidden = !status || !answer || answer.hits.length > 0;
  if (status) [$("#empty h2").textContent, $("#empty p").textContent] = emptiness();
  explain(answer);
  $("#deepest").hidden = !(answer?.is_cut_short && answer.end === answer.total);
  const notices = status?.indexed + status?.offline > 0 && answer ? answer.notice_parts : [];
  showNotices(notices.flatMap(reworded));
}

// A command that the page has its own way for is left out.
function reworded(parts) {
  const [command, flag, value] = parts.at(-1).command ?? [];
  const fact = worded(parts.slice(0, -1)).replace(/[^.]*$/, "");
  if (command === "status") return []; // What is pending is counted at the top.
  if (command === "search") return [{ text: fact, filter: { q: null, [flag.slice(2)]: value } }];
  return [{ text: command === "facets" ? fact : worded(parts) }];
}
