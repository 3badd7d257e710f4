// What went wrong, where it cannot be off the screen or behind a dialog. Each source has one problem at most.

import { $, element, redraw, shown } from "./dom.js";

const box = $("#problem");
const problems = new Map();

// `retry` becomes a button. With no error, the source's problem is over.
export function report(source, error = null, retry = null) {
  problems.delete(source);
  if (error) problems.set(source, { message: error.message, retry });
  show();
}

export function show() {
  const [source, problem] = [...problems].at(-1) ?? [];
  const home = [...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body; // All else is inert while a dialog is open.
  if (box.parentNode !== home) home.append(box);
  box.hidden = !problem;
  if (!problem) return;
  const onclick = () => (problem.retry ? problems.get(source).retry() : report(source));
  redraw(box, [source, problem.message], () => [
    element("span", {}, shown(problem.message)),
    element("button", { className: "pill", onclick }, problem.retry ? "Try again" : "Dismiss"),
  ]);
}
