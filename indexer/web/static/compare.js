// Two files side by side, fitted or at full size. At full size they scroll together.

import { onChange } from "./address.js";
import { SIZES, picture, sizeFor } from "./api.js";
import { $, bytes, element, latest, nameOf, shown } from "./dom.js";

const dialog = $("#compare");
const panes = [...dialog.querySelectorAll("section")].map((section) => {
  return { menu: section.querySelector("select"), view: section.querySelector("div"), nextSignal: latest() };
});
let files = [];
let leader = null;

async function draw({ menu, view, nextSignal }) {
  const [signal, file] = [nextSignal(), files[menu.value]];
  const isFull = $("#full-size").ariaPressed === "true";
  const whole = SIZES.find((size) => size >= Math.max(file.width, file.height)) ?? SIZES.at(-1);
  view.replaceChildren(element("p", {}, "Loading…"));
  const image = await picture(file, isFull ? whole : sizeFor(Math.max(view.clientWidth, view.clientHeight)), signal).catch((error) => error);
  if (signal.aborted) return;
  if (image instanceof Error) return view.replaceChildren(element("p", {}, shown(image.message)));
  // The smaller is enlarged to the larger, so that both show the same part.
  const width = Math.max(...panes.map((pane) => files[pane.menu.value].width)) / devicePixelRatio;
  Object.assign(image, { alt: shown(nameOf(file.path)), className: isFull ? "full" : "" });
  if (isFull) image.style.width = `${width}px`;
  view.replaceChildren(image);
  view.scrollTo((view.scrollWidth - view.clientWidth) / 2, (view.scrollHeight - view.clientHeight) / 2);
}

// The best file beside the one at `place`.
export function compare(group, place) {
  files = group;
  const option = (file, value) => element("option", { value }, `${shown(nameOf(file.path))} · ${file.width} × ${file.height} · ${bytes(file.size)}`);
  panes.forEach(({ menu }, side) => {
    menu.replaceChildren(...files.map(option));
    menu.value = side && Math.min(place || 1, files.length - 1);
  });
  dialog.showModal();
  panes.forEach(draw);
}

for (const { menu, view } of panes) {
  menu.onchange = () => panes.forEach(draw);
  view.onpointerenter = view.onfocus = () => (leader = view);
  view.onscroll = () => view === leader && panes.forEach((other) => other.view !== view && other.view.scrollTo(view.scrollLeft, view.scrollTop));
}
$("#full-size").onclick = ({ currentTarget: button }) => {
  button.ariaPressed = String(button.classList.toggle("chosen"));
  panes.forEach(draw);
};
dialog.querySelector(".close").onclick = () => dialog.close();
dialog.onclose = () => panes.forEach(({ nextSignal }) => nextSignal());
onChange((state) => state.view === "duplicates" || dialog.close());
