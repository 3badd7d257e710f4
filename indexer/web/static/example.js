// Searching by a picture: one that is dropped, pasted or chosen, or one of the results.

import { go, searchLike } from "./address.js";
import { upload } from "./api.js";
import { $, element, icon, shown } from "./dom.js";
import { status } from "./status.js";

const chip = $("#example");
let uploaded = { key: null, address: null };
let showing = null;

export function show(query) {
  chip.hidden = !query.like && !query.upload;
  $("#text").placeholder = chip.hidden ? "Describe a photo" : "Add words";
  const own = query.upload === uploaded.key ? uploaded.address : null;
  const src = query.like ? `/photos/${Number(query.like)}` : own;
  if (src && src === showing) return;
  showing = src;
  const swatch = chip.querySelector(".swatch");
  // A browser cannot show most HEIC and RAW files.
  const onerror = () => swatch.replaceChildren(icon("picture"));
  swatch.replaceChildren(src ? element("img", { src, alt: "", onerror }) : icon("picture"));
}

async function searchBy(file) {
  if (!file) return;
  $("#grid").setAttribute("aria-busy", true);
  try {
    const limit = status?.upload_limit ?? Infinity;
    if (file.size > limit) throw new Error(`That file is over ${limit >> 20} MB. Search by a smaller copy.`);
    const key = await upload(file);
    URL.revokeObjectURL(uploaded.address);
    // Without its type, an SVG opened from this address cannot run as part of the page.
    uploaded = { key, address: URL.createObjectURL(new Blob([file], { type: "image/jpeg" })) };
    searchLike({ upload: key });
  } catch (error) {
    $("#grid").setAttribute("aria-busy", false);
    Object.assign($("#problem"), { hidden: false, textContent: shown(error.message) });
    scrollTo(0, 0);
  }
}

chip.onclick = () => {
  go({ like: null, upload: null });
  $("#text").focus();
};
$("#choose").onclick = () => $("#file").click();
$("#file").onchange = ({ target }) => {
  searchBy(target.files[0]);
  target.value = ""; // So that the same file can be chosen again.
};
addEventListener("paste", (event) => {
  if (!event.clipboardData.files.length) return;
  event.preventDefault();
  searchBy(event.clipboardData.files[0]);
});

let depth = 0; // Every element that a drag crosses reports its own entering and leaving.
for (const [type, change] of Object.entries({ dragenter: 1, dragover: 0, dragleave: -1, drop: -Infinity })) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    depth = Math.max(depth + change, 0);
    $("#drop").hidden = depth === 0;
    if (type === "drop") searchBy(event.dataTransfer.files[0]);
  });
}
