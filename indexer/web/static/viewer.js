// The large view.

import { current, go, leave, replace, searchLike, without } from "./address.js";
import { picture, sizeFor } from "./api.js";
import { $, element, folderOf, icon, nameOf, number, shown } from "./dom.js";
import * as grid from "./grid.js";

const DEEPEST_LINK = 600; // How far down the results a reloaded page looks for its photo.
const SWIPE_PIXELS = 50;
const dialog = $("#viewer");
const stage = $("#stage");
let hit = null;
let request = null;

const position = (id) => grid.hits.findIndex((other) => String(other.id) === String(id));

export async function show({ photo }) {
  if (!photo) return close();
  await grid.settled();
  while (position(photo) < 0 && grid.canGrow() && grid.hits.length < DEEPEST_LINK) await grid.grow();
  if (current().photo !== photo) return;
  if (position(photo) < 0) return leave("photo");
  hit = grid.hits[position(photo)];
  describe();
  if (!dialog.open) dialog.showModal();
  loadPicture();
}

function close() {
  if (!dialog.open) return;
  request?.abort();
  dialog.close();
  grid.tileOf(hit)?.focus();
}

function facts({ taken, width, height, copies, score }) {
  // `taken` is the camera's own clock, which no time zone may shift.
  const date = taken && new Date(`${taken}Z`);
  const style = { dateStyle: "long", timeStyle: "short", timeZone: "UTC" };
  const megapixels = (width * height) / 1e6;
  return [
    date && !isNaN(date) && date.toLocaleString(undefined, style),
    `${width} × ${height}`,
    megapixels >= 1 && `${megapixels.toFixed(megapixels < 10 ? 1 : 0)} MP`,
    copies.length > 0 && `${number(copies.length + 1)} copies`,
    score && `match ${score.toFixed(2)}`,
  ].filter(Boolean);
}

function describe() {
  const at = position(hit.id);
  $("#viewer-name").textContent = shown(nameOf(hit.path));
  $("#viewer-facts").textContent = facts(hit).join("  ·  ");
  $("#viewer-folder span").textContent = shown(nameOf(folderOf(hit.path)));
  $("#viewer-folder").title = `Show ${shown(folderOf(hit.path))}`;
  $("#copy").textContent = "Copy path";
  $("#previous").disabled = at === 0;
  $("#next").disabled = at === grid.hits.length - 1 && !grid.canGrow();
  if (!dialog.contains(document.activeElement) || document.activeElement.disabled) stage.focus();
}

// The thumbnail stands in at once, at the size that the sharp picture will have.
function standIn() {
  const thumbnail = grid.tileOf(hit)?.querySelector("img");
  if (!thumbnail) return [];
  const canvas = element("canvas", { width: thumbnail.naturalWidth, height: thumbnail.naturalHeight });
  canvas.getContext("2d").drawImage(thumbnail, 0, 0);
  return [canvas];
}

function sizeOf({ width, height }) {
  const scale = Math.min(stage.clientWidth / width, stage.clientHeight / height, 1);
  return sizeFor(Math.max(width, height) * scale);
}

async function loadPicture() {
  request?.abort();
  const { signal } = (request = new AbortController());
  stage.style.setProperty("--width", `${hit.width * 2}px`); // A small picture is at most doubled.
  stage.style.setProperty("--height", `${hit.height * 2}px`);
  stage.replaceChildren(...standIn());
  try {
    const image = await picture(hit.id, sizeOf(hit), signal);
    if (signal.aborted) return;
    image.alt = shown(nameOf(hit.path));
    stage.replaceChildren(image);
  } catch (error) {
    if (!signal.aborted) stage.replaceChildren(element("p", {}, icon("picture"), shown(error.message)));
    return;
  }
  const next = grid.hits[position(hit.id) + 1];
  if (next && !next.offline) picture(next.id, sizeOf(next), signal).catch(() => {}); // Ready on the server.
}

export async function step(direction) {
  const at = position(current().photo) + direction;
  if (at === grid.hits.length) await grid.grow();
  if (!dialog.open || !grid.hits[at]) return;
  replace({ photo: grid.hits[at].id });
}

export const showSimilar = () => searchLike({ like: hit.id });

// Plain HTTP from another machine has no navigator.clipboard.
export function copyPath() {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", hit.path);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  $("#copy").textContent = document.execCommand("copy") ? "Copied" : "Cannot copy";
  document.removeEventListener("copy", fill);
}

$("#previous").onclick = () => step(-1);
$("#next").onclick = () => step(1);
$("#copy").onclick = copyPath;
$("#viewer-similar").onclick = showSimilar;
$("#viewer-folder").onclick = () => go({ ...without(Object.keys(current())), in: folderOf(hit.path) });
$("#viewer .close").onclick = () => leave("photo");
dialog.oncancel = (event) => {
  event.preventDefault();
  leave("photo");
};

let touch = null;
stage.addEventListener("touchstart", ({ touches }) => (touch = touches.length === 1 ? touches[0] : null));
stage.addEventListener("touchend", ({ changedTouches: [end] }) => {
  if (!touch || visualViewport.scale > 1.01) return;
  const [across, down] = [end.clientX - touch.clientX, end.clientY - touch.clientY];
  if (Math.abs(across) > Math.max(SWIPE_PIXELS, Math.abs(down))) step(across < 0 ? 1 : -1);
});
