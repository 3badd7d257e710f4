// All that the index knows of the photo in the large view. Many of its facts lead to more photos.

import { start } from "./address.js";
import { bytes, clock, copy, dateOf, element, folderOf, number, shown } from "./dom.js";
import { download } from "./selection.js";
import { FILTERS, LABELS } from "./tables.js";

const DATE_SOURCES = { name: "from its name", mtime: "the file's own date", gps: "from GPS", takeout: "from Takeout" };
const STATES = { missing: "Not found", offline: "Offline" };

export const stars = (rating) => (rating > 0 ? "★".repeat(rating) + "☆".repeat(5 - rating) : rating < 0 && "Rejected");
const link = (text, changes) => element("button", { className: "link", onclick: () => start(changes) }, shown(text));
const quiet = (text) => element("small", {}, shown(text));

export function brief({ taken, modified, width, height, kind, at, duration }) {
  const size = width && `${width} × ${height}`;
  const moment = kind === "video" && `${clock(at ?? 0)} of ${clock(duration)}`;
  return [(taken ?? modified) && dateOf(taken ?? modified), moment, size].filter(Boolean).join("  ·  ");
}

function file({ path, state, ref }) {
  const onclick = ({ target }) => copy(path, target);
  const actions = [element("button", { className: "link", onclick }, "Copy"), link("Show its folder", { in: folderOf(path) })];
  if (ref) actions.push(element("button", { className: "link with-originals", onclick: () => download([ref]) }, "Download"));
  const note = STATES[state] ? [element("span", { className: "reason" }, STATES[state])] : [];
  const name = element("span", { className: "path" }, shown(path));
  return element("div", { className: state === "missing" ? "file gone" : "file" }, name, element("div", { className: "links" }, ...note, ...actions));
}

const chips = (children) => children.length > 0 && element("div", { className: "chips" }, ...children);

// A fact that has a filter leads to the other photos with its value.
function fact(name, value) {
  const key = FILTERS.find((filter) => filter.fact === name)?.key;
  const chip = (item) => {
    const properties = { className: "pill", onclick: () => key && start({ [key]: item }) };
    return element("button", properties, element("span", {}, shown(item.replaceAll("|", " › "))));
  };
  if (Array.isArray(value)) return chips(value.map(chip));
  if (value && typeof value === "object") return Object.entries(value).map(([key, item]) => element("span", {}, shown(`${key}: ${typeof item === "string" ? item : JSON.stringify(item)}`)));
  const text = (typeof value === "number" ? number(value) : String(value ?? "")).replace(/\s+/g, " ");
  return text && (key ? link(text, { [key]: value }) : shown(text));
}

export function listed(photo) {
  const { taken, modified, place, latitude, longitude, camera, lens, rating, width, height, files, stack } = photo;
  const [date, source] = [taken ?? modified, DATE_SOURCES[photo.taken_from]];
  const day = date.slice(0, 10);
  const megapixels = (width * height) / 1e6;
  const size = [`${width} × ${height}`, megapixels >= 1 && `${megapixels.toFixed(megapixels < 10 ? 1 : 0)} MP`, bytes(photo.size)];
  const position = latitude !== null && `${latitude.toFixed(5)}, ${longitude.toFixed(5)}`;
  const others = files.length - 1 + photo.more_copies;
  const special = {
    taken: [link(dateOf(date), { since: day, until: day, sort: "date" }), source && quiet(source)],
    place: [fact("place", place), position && element("small", {}, link(position, { near: position }))],
    camera: [fact("camera", camera), lens && quiet(lens)],
    rating: [stars(rating)],
  };
  const rows = [
    ...Object.entries(LABELS).map(([name, label]) => [label, ...(special[name] ?? [fact(name, photo[name])].flat())]),
    ["Words in the picture", photo.text && element("p", { className: "words" }, photo.text.split("\n").map(shown).join("\n"))],
    ["Length", photo.kind === "video" && clock(photo.duration)],
    ["Size", size.filter(Boolean).join(" · "), { raw: quiet("RAW"), screenshot: quiet("Screenshot") }[photo.kind]],
    ["Path", file(files[0])],
    [others === 1 ? "One more copy" : `${number(others)} more copies`, ...files.slice(1).map(file), photo.more_copies && quiet(`and ${number(photo.more_copies)} more`)],
    ["Goes with", ...photo.companions.filter(({ path }) => !stack.some((other) => other.path === path)).map(file)],
  ];
  return rows.flatMap(([name, ...values]) => {
    const given = values.filter(Boolean);
    return given.length ? [element("dt", {}, name), element("dd", {}, ...given)] : [];
  });
}
