// Talking to the server. Every failure is an Error whose message can be shown as it is.

import { queryString } from "./address.js";
import { FILTERS } from "./tables.js";

// What the page calls the command line's options.
const LABELS = { ...Object.fromEntries(FILTERS.map(({ flag, label }) => [flag, label])), "--like": "that file" };

export const worded = (parts) => parts.map(({ text, option }) => LABELS[option] ?? text).join("");

// With the --index that they need, once the server has said which.
export const commands = { serve: "indexer serve" };

// Whether a request was lost since the page last caught up. A cut may fall between two polls.
export const network = { wasCut: false };

// An error has the server's `status` and `isMissing`, or `isCut` if the server was not reached.
async function send(address, options, read = "json") {
  let [response, body] = [];
  try {
    response = await fetch(address, options);
    const isJson = response.headers.get("content-type") === "application/json";
    body = await response[response.ok ? read : isJson ? "json" : "text"]();
  } catch (error) {
    if (error.name === "AbortError") throw error;
    network.wasCut = true;
    const message = `The server does not answer. If it has stopped, start it again with: ${commands.serve}`;
    throw Object.assign(new Error(message), { isCut: true });
  }
  if (response.ok) return body;
  throw Object.assign(new Error(body.parts ? worded(body.parts) : body), { status: response.status, isMissing: body.missing });
}

export const get = (name, values = {}, signal = null) => send(`/api/${name}${queryString(values)}`, { signal });

// A browser lets no other site send this header.
export function post(name, values = {}, body = null) {
  return send(`/api/${name}${queryString(values)}`, { method: "POST", body, headers: { "X-Indexer": "page" } });
}

export const SIZES = [320, 800, 1600, 2560, 4096, 8192];

// The smallest size that is sharp on this screen. Density past 2× is not worth its bytes.
export function sizeFor(cssPixels) {
  const wanted = cssPixels * Math.min(devicePixelRatio, 2) * 0.9;
  return SIZES.find((size) => size >= wanted) ?? SIZES.at(-1);
}

export const pictureAddress = ({ ref, at }, size) => `/photos/${encodeURIComponent(ref)}${queryString({ size, at })}`;

// Fetched, not linked: that can be called off, and a failure says why.
export async function picture(hit, size, signal) {
  const image = Object.assign(new Image(), { alt: "", draggable: false });
  image.src = URL.createObjectURL(await send(pictureAddress(hit, size), { signal }, "blob"));
  try {
    await new Promise((onload, reject) => {
      Object.assign(image, { onload, onerror: () => reject(new Error("The browser cannot show this picture.")) });
    });
  } finally {
    URL.revokeObjectURL(image.src); // The image keeps its bytes for as long as it lives, and no longer.
  }
  return image;
}
