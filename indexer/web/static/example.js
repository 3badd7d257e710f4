// Searching by a picture: one that is dropped, pasted or chosen, or one of the results.

import { WITH_NEW_PICTURE, go, without } from "./address.js";
import { SIZES, commands, picture, post, stored } from "./api.js";
import { $, element, icon, latest } from "./dom.js";
import { report } from "./problems.js";
import { status } from "./status.js";

const chip = $("#example");
const text = $("#text");
const [nextSignal, nextSwatch] = [latest(), latest()];
let uploaded = { key: null, address: null };
let showing = null;

export async function show({ like, like_at: at, upload }, hasTravelled) {
  if (hasTravelled) nextSignal(); // An upload that is under way was meant for another search.
  chip.hidden = !like && !upload;
  text.placeholder = chip.hidden ? "Describe a photo" : "Add words";
  if (showing === (showing = [like, at, upload].join())) return;
  const [signal, swatch] = [nextSwatch(), chip.querySelector(".swatch")];
  swatch.replaceChildren(icon("picture"));
  const own = element("img", { alt: "", onload: () => signal.aborted || swatch.replaceChildren(own) }); // A browser cannot show RAW files.
  if (upload === uploaded.key) own.src = uploaded.address;
  if (like) await picture({ ref: like, at }, SIZES[0], signal).then((image) => signal.aborted || swatch.replaceChildren(image), () => {});
}

async function inBase64(file, isFolder) {
  if (isFolder) throw new Error(`That is a folder. Drop one picture to search by it, or index the folder with: ${commands.build}`);
  const limit = status?.upload_limit ?? Infinity;
  if (file.size > limit) throw new Error(`That file is over ${limit >> 20} MB. Search by a smaller copy.`);
  if (!file.size) throw new Error("That file is empty. Choose a picture.");
  const reader = new FileReader();
  reader.readAsDataURL(file);
  await new Promise((onloadend) => Object.assign(reader, { onloadend }));
  if (reader.error) throw new Error("That cannot be read as a file. Choose one picture.");
  return reader.result.slice(reader.result.lastIndexOf(",") + 1);
}

// The picture is sent once, and this tab keeps its vector. The address changes only once the picture has proved good.
async function searchBy(file, isFolder = false) {
  if (!file) return;
  const [signal, earlier] = [nextSignal(), text.value];
  if (matchMedia("(hover: hover)").matches) {
    text.focus();
    text.select(); // Words that are typed meanwhile are for the picture, and replace those that were not.
  }
  $("#search").classList.add("uploading");
  try {
    const { model, vectors: [vector] } = await post("v1/embed", { images: [await inBase64(file, isFolder)] }, signal);
    const upload = crypto.getRandomValues(new Uint32Array(1))[0].toString(16);
    stored(`picture ${upload}`, { model, vector });
    URL.revokeObjectURL(uploaded.address);
    // Without its type, an SVG opened from this address cannot run as part of the page.
    uploaded = { key: upload, address: URL.createObjectURL(new Blob([file], { type: "image/jpeg" })) };
    if (text.value === earlier) text.value = "";
    go({ ...WITH_NEW_PICTURE, upload, q: text.value.trim() });
    report("action");
  } catch (error) {
    if (!signal.aborted) report("action", error);
  } finally {
    $("#search").classList.remove("uploading");
  }
}

chip.onclick = () => {
  go(without(["like", "like_at", "upload"]));
  text.focus();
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
    if (type !== "drop") return;
    const item = [...event.dataTransfer.items].find(({ kind }) => kind === "file");
    searchBy(event.dataTransfer.files[0], item?.webkitGetAsEntry()?.isDirectory);
  });
}
