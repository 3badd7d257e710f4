// The large view. It asks the server about its own photo, so it needs no tile, and follows a file that moves.

import { close, current, note, replace, searchLike } from "./address.js";
import { SIZES, get, linked, picture, sizeFor } from "./api.js";
import { brief, listed } from "./details.js";
import { $, clock, copy, element, icon, latest, nameOf, number, redraw, shown } from "./dom.js";
import * as grid from "./grid.js";
import { report } from "./problems.js";
import { download, originals } from "./selection.js";
import { onRevision, status } from "./status.js";
import { release, watch } from "./thumbnails.js";
import { tileOf } from "./tiles.js";
import * as zoom from "./zoom.js";

const RETRY_MILLISECONDS = 3000;
const dialog = $("#viewer");
const frame = $("#frame");
const [nextFacts, nextPicture, nextVideo] = [latest(), latest(), latest()];
let asked = null; // The address's name for it.
let photo = null; // A hit at first, then with all its details.
let listedAs = null; // The hit that stands for it in the grid: itself, or the top of its stack.
let isSought = false; // Whether the results were searched for it, which may go deep.
let loadedSize = 0;
let retryTimer = null;

export function show(state) {
  if (!state.photo) return hide();
  if (state.photo === asked) return;
  asked = state.photo;
  const hit = grid.isCurrent() ? grid.answer.hits.find(({ ref }) => ref === asked) : null;
  const isOfTheStack = photo?.stack?.some(({ ref }) => ref === asked);
  [photo, listedAs] = [null, hit ?? (isOfTheStack ? listedAs : null)];
  isSought = Boolean(listedAs);
  if (!dialog.open) dialog.showModal();
  [nextPicture, nextVideo].forEach((callOff) => callOff());
  frame.replaceChildren();
  say(null);
  if (!isOfTheStack) list(null);
  present(hit);
  if (hit) grid.reveal(hit).then(showSteps);
  refresh();
}

function hide() {
  if (asked === null) return;
  const hit = listedAs;
  [asked, photo, listedAs] = [null, null, null];
  [nextFacts, nextPicture, nextVideo].forEach((callOff) => callOff());
  clearTimeout(retryTimer);
  frame.replaceChildren(); // Stops a video.
  list(null);
  dialog.close();
  if (!hit || !grid.isShowing(current())) return;
  grid.stay();
  grid.reveal(hit, { mayAsk: false }).then((found) => found && tileOf(found).focus({ preventScroll: true }));
}

function say(message) {
  frame.hidden = Boolean(message);
  $("#trouble").hidden = !message;
  $("#trouble").replaceChildren(icon("picture"), shown(message ?? ""));
  clearTimeout(retryTimer);
}

function fail(error) {
  if (frame.querySelector("img, video") && error.isCut) return;
  say(error.message);
  loadedSize = 0;
  if (error.isCut || error.isMissing) retryTimer = setTimeout(refresh, RETRY_MILLISECONDS);
}

async function refresh() {
  const signal = nextFacts();
  const withLinks = (found) => ({ ...linked(found), stack: found.stack.map(linked), companions: found.companions.map(linked) });
  const found = await get(`api/photos/${encodeURIComponent(asked)}`, {}, signal).then(withLinks, (error) => error);
  if (signal.aborted) return;
  if (found instanceof Error) {
    if (found.status === 404) {
      nextPicture();
      frame.replaceChildren(); // Or a video's sound would go on.
      present(null);
      list(null);
    }
    return fail(found);
  }
  note({ photo: (asked = found.ref) });
  const hit = await grid.find(found, { mayAsk: !isSought && found.kind === "video" }); // Only its hit has the moment.
  if (signal.aborted) return;
  present({ ...found, at: hit?.at ?? photo?.at });
  list(found);
  const revealed = await grid.reveal(found, { mayAsk: !isSought });
  if (signal.aborted) return;
  [listedAs, isSought] = [revealed ?? listedAs, true];
  showSteps();
}

function member(hit) {
  const name = shown(nameOf(hit.path));
  const properties = { className: "tile", hit, ariaLabel: name, onclick: () => replace({ photo: hit.ref }) };
  return element("button", properties, element("span", { className: "name" }, hit.kind === "raw" ? "RAW" : name));
}

// The details, and the other photos of its stack.
function list(found) {
  redraw($("#details dl"), found, () => (found ? listed(found) : []));
  const [strip, stack] = [$("#stack"), found?.stack.length > 1 ? found.stack : []];
  Object.assign(strip, { hidden: !stack.length, ariaLabel: `Stack of ${number(stack.length)}` });
  [...strip.children].forEach(release);
  redraw(strip, stack, () => stack.map(member));
  for (const tile of strip.children) {
    tile.ariaCurrent = String(tile.hit.key === found.key);
    watch(tile);
  }
}

// What Play plays: the video itself, or a Live Photo's clip.
const clip = () => [photo, ...(photo?.companions ?? [])].find((one) => one?.kind === "video");

function present(next) {
  const isAnother = next?.key !== photo?.key || next?.at !== photo?.at;
  photo = next;
  $("#viewer-name").textContent = photo ? shown(nameOf(photo.path)) : "";
  $("#viewer-facts").textContent = photo ? brief(photo) : "";
  $("#viewer footer .chips").hidden = !photo;
  $("#play").hidden = !clip() || Boolean(frame.querySelector("video"));
  showSteps();
  if (!photo) return;
  $("#play span").textContent = clip() !== photo ? "Play the Live Photo" : photo.at ? `Play from ${clock(photo.at)}` : "Play";
  $("#play").classList.toggle("aside", clip() !== photo);
  if (isAnother) {
    zoom.reset(photo);
    frame.replaceChildren(...standIn());
    loadedSize = 0;
  }
  sharpen();
}

function showSteps() {
  $("#previous").disabled = !grid.neighbour(listedAs?.key, "ArrowLeft");
  $("#next").disabled = !grid.neighbour(listedAs?.key, "ArrowRight");
  const { activeElement: focused } = document;
  if (dialog.open && (!dialog.contains(focused) || focused.disabled)) $("#stage").focus();
}

// The thumbnail stands in at once.
function standIn() {
  const thumbnail = tileOf(photo)?.querySelector("img");
  if (!thumbnail) return [];
  const canvas = element("canvas", { width: thumbnail.naturalWidth, height: thumbnail.naturalHeight });
  canvas.getContext("2d").drawImage(thumbnail, 0, 0);
  return [canvas];
}

// Loads the picture, or a larger one once the zoom calls for it.
async function sharpen() {
  if (!photo) return;
  const whole = SIZES.find((size) => size >= Math.max(photo.width, photo.height)) ?? SIZES.at(-1);
  const size = Math.min(sizeFor(zoom.longestSide()), whole);
  if (size <= loadedSize || frame.querySelector("video")) return;
  const signal = nextPicture();
  loadedSize = size;
  $("#loading").hidden = false;
  signal.onabort = () => ($("#loading").hidden = true);
  const image = await picture(photo, size, signal).catch((error) => error);
  if (signal.aborted) return;
  $("#loading").hidden = true;
  if (image instanceof Error) {
    loadedSize = 0;
    return frame.querySelector("img") && zoom.isZoomed() && !image.isCut ? report("action", image) : fail(image);
  }
  say(null);
  frame.replaceChildren(Object.assign(image, { alt: shown(nameOf(photo.path)) }));
  const next = !zoom.isZoomed() && grid.neighbour(photo.key, "ArrowRight");
  if (next && !next.offline) picture(next, size, signal).catch(() => {}); // Ready on the server.
}

export async function step(direction) {
  const key = direction < 0 ? "ArrowLeft" : "ArrowRight";
  if (!grid.neighbour(listedAs?.key, key)) await grid.settled();
  const next = grid.neighbour(listedAs?.key, key);
  if (dialog.open && next) replace({ photo: next.ref });
}

export async function playOrPause() {
  const [playing, played] = [frame.querySelector("video"), clip()];
  if (playing) return playing.paused ? playing.play().catch(() => {}) : playing.pause();
  if (!played || !status.originals) return;
  const signal = nextVideo();
  const address = await originals([played.ref], signal);
  if (!address || signal.aborted) return;
  const still = [...frame.children];
  const video = element("video", { controls: true, autoplay: true, playsInline: true });
  const end = () => {
    frame.replaceChildren(...still);
    [$("#play").hidden, loadedSize] = [false, 0];
    sharpen();
  };
  // The browser does not say why it failed, and the file may have changed meanwhile.
  const giveUp = async () => {
    if (!video.isConnected) return;
    end();
    if (!(await originals([played.ref], signal)) || signal.aborted) return;
    report("action", new Error("This browser cannot play that video. Download it, and open it in a player."));
  };
  video.onerror = giveUp;
  video.onloadeddata = () => video.videoWidth || giveUp(); // It knows the sound, and not the picture.
  if (photo.kind !== "video") video.onended = () => video.isConnected && end();
  video.src = `${address}#t=${played.at ?? 0}`;
  nextPicture();
  zoom.reset(photo);
  frame.replaceChildren(video);
  $("#play").hidden = true;
  $("#stage").focus();
}

export function toggleDetails(isOpen = $("#details").hidden) {
  $("#details").hidden = !isOpen;
  $("#show-details").ariaExpanded = String(isOpen);
}

export const showSimilar = () => photo && searchLike(photo);
export const copyPath = () => photo && copy(photo.path, $("#copy"));
export const save = () => photo && status.originals && download([photo.ref]);

Object.assign(zoom.handlers, { zoomed: sharpen, swiped: step });
onRevision(() => asked !== null && refresh());
grid.onDrawn(showSteps);
toggleDetails(innerWidth >= 1000);
$("#previous").onclick = () => step(-1);
$("#next").onclick = () => step(1);
$("#copy").onclick = copyPath;
$("#download").onclick = save;
$("#play").onclick = playOrPause;
$("#show-details").onclick = () => toggleDetails();
$("#viewer-similar").onclick = showSimilar;
$("#viewer .close").onclick = () => close("photo");
dialog.oncancel = (event) => {
  event.preventDefault();
  close("photo");
};
