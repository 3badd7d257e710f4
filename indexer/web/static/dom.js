// Building the page. Names and queries only ever become text nodes: nothing here parses HTML.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.classList.add("icon");
  use.setAttribute("href", `#i-${name}`);
  svg.append(use);
  return svg;
}

// Spells out control characters, direction overrides, and bytes that are not UTF-8.
export function shown(text) {
  return text.replace(/[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\udc80-\udcff]/gu, (character) => {
    const code = character.charCodeAt(0);
    const isByte = code < 0x100 || code >= 0xdc80;
    return isByte ? `\\x${(code & 0xff).toString(16).padStart(2, "0")}` : `\\u${code.toString(16)}`;
  });
}

// A backslash separates only on Windows, where no path starts with a slash.
const cut = (path) => path.lastIndexOf(path.startsWith("/") ? "/" : "\\");
export const nameOf = (path) => path.slice(cut(path) + 1) || path;
export const folderOf = (path) => path.slice(0, Math.max(cut(path), 1));

export const number = (count) => count.toLocaleString("en");
export const countOf = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function debounced(action, milliseconds) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}
