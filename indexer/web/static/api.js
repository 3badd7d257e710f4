// Talking to the server. Every failure is an Error whose message can be shown as it is.

import { queryString } from "./address.js";
import { FILTERS } from "./tables.js";

// What the page calls the command line's options.
const OPTIONS = { ...Object.fromEntries(FILTERS.map(({ flag, label }) => [flag, label])), "--like": "that file" };

export const worded = (parts) => parts.map(({ text, option }) => OPTIONS[option] ?? text).join("");

// With the --index that they need, once the server has said which.
export const commands = { serve: "indexer serve" };

// Whether a request was lost since the page last caught up. A cut may fall between two polls.
export const network = { wasCut: false };

// Keeps a value, or gives it. A browser that blocks storage throws on any use of it, and then only memory has it.
const remembered = new Map();
export function stored(name, value, storage = "sessionStorage") {
  if (value) remembered.set(name, value);
  try {
    if (value) window[storage].setItem(name, JSON.stringify(value));
    return JSON.parse(window[storage].getItem(name)) ?? remembered.get(name);
  } catch {
    return remembered.get(name);
  }
}

// The token leaves the address, where it would be shared with every copied link. Only this port can read the storage.
stored("token", new URLSearchParams(location.search).get("token"), "localStorage");
const others = location.search.slice(1).split("&").filter((part) => part && !part.startsWith("token="));
history.replaceState(history.state, "", others.length ? `/?${others.join("&")}` : "/");

// An error has the server's `status`, `code` and `isMissing`, or `isCut` if the server was not reached.
async function send(address, options, read = "json") {
  const token = stored("token", null, "localStorage"); // Another tab may have been given a new one.
  const headers = { "X-Indexer": "page", ...(token && { Authorization: `Bearer ${token}` }) }; // No other site may send these.
  let [response, body] = [];
  try {
    response = await fetch(address, { ...options, headers });
    const isJson = response.headers.get("content-type") === "application/json";
    body = await response[response.ok ? read : isJson ? "json" : "text"]();
  } catch (error) {
    if (error.name === "AbortError") throw error;
    network.wasCut = true;
    const message = `The server does not answer. If it has stopped, start it again with: ${commands.serve}`;
    throw Object.assign(new Error(message), { isCut: true });
  }
  if (response.ok) return body;
  const message = body.parts ? worded(body.parts) : (body.message ?? body);
  throw Object.assign(new Error(message), { status: response.status, code: body.error, isMissing: body.missing });
}

export const get = (route, values = {}, signal = null) => send(`/${route}${queryString(values)}`, { signal });
export const post = (route, values = {}, signal = null) => send(`/${route}`, { method: "POST", body: JSON.stringify(values), signal });
export const refusal = (message) => Object.assign(new Error(message), { status: 404 });
export const unlessNoIndex = (empty) => (error) => (error.code === "no-index" ? empty : Promise.reject(error));

// The address's filters, as the API names them.
export function filtersOf(state) {
  const typed = (value) => (Array.isArray(value) ? value.map(typed) : isNaN(value) ? value : Number(value));
  const given = FILTERS.filter(({ key }) => state[key]);
  return Object.fromEntries(given.map(({ key, name, is_number: isNumber }) => [name, isNumber ? typed(state[key]) : state[key]]));
}

// The page tells photos apart by their `key`, which outlives a move. A link's `ref` adds the id, which outlives an edit.
export const linked = (file) => ({ ...file, key: file.digest?.slice(0, 16), ref: `${file.id}-${file.digest?.slice(0, 16)}` });

export const SIZES = [320, 800, 1600, 2560, 4096, 8192];

// The smallest size that is sharp on this screen. Density past 2× is not worth its bytes.
export function sizeFor(cssPixels) {
  const wanted = cssPixels * Math.min(devicePixelRatio, 2) * 0.9;
  return SIZES.find((size) => size >= wanted) ?? SIZES.at(-1);
}

// Fetched, not linked: that can be called off, and a failure says why.
export async function picture({ ref, at }, size, signal) {
  const [id, digest] = ref.split("-");
  const address = `/v1/photos/${encodeURIComponent(id)}${queryString({ digest, size, at })}`;
  const image = Object.assign(new Image(), { alt: "", draggable: false });
  image.src = URL.createObjectURL(await send(address, { signal }, "blob"));
  try {
    await new Promise((onload, reject) => {
      Object.assign(image, { onload, onerror: () => reject(new Error("The browser cannot show this picture.")) });
    });
  } finally {
    URL.revokeObjectURL(image.src); // The image keeps its bytes for as long as it lives, and no longer.
  }
  return image;
}
