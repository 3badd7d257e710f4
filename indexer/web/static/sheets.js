// A list in a dialog, a page at a time, that follows the address and the index.

import { close, current, open, replace } from "./address.js";
import { element, latest, number, redraw, shown } from "./dom.js";
import { onRevision } from "./status.js";

export const pill = (label, onclick, isChosen) => element("button", { className: isChosen ? "pill chosen" : "pill", onclick }, label);

function pager(page, size, total) {
  const turn = (label, to, disabled) => Object.assign(pill(label, () => replace({ page: to > 1 && to })), { disabled });
  const range = `${number((page - 1) * size + 1)}–${number(Math.min(page * size, total))} of ${number(total)}`;
  return [turn("Previous", page - 1, page === 1), element("span", {}, range), turn("Next", page + 1, page * size >= total)];
}

// `name` is its dialog's id, and its view in the address. `ask` turns the address into values for `fetch`.
export function sheet(name, { size, ask, fetch, draw, waiting = "", mayFollow = () => true }) {
  const dialog = document.getElementById(name);
  const [note, pages, list] = [".note", ".pages", "ul"].map((part) => dialog.querySelector(part));
  const nextSignal = latest();
  let [showing, hasFailed] = [null, false];

  async function load() {
    const [signal, state] = [nextSignal(), current()];
    hasFailed = false;
    const page = Math.max(parseInt(state.page) || 1, 1);
    const answer = await fetch({ ...ask(state), top: size, offset: (page - 1) * size }, signal).catch((error) => error);
    if (signal.aborted) return;
    hasFailed = answer instanceof Error;
    if (hasFailed) return (note.textContent = shown(answer.message));
    if (page > 1 && (page - 1) * size >= answer.total) return replace({ page: Math.ceil(answer.total / size) });
    note.textContent = [draw(answer, state), ...(answer.notices ?? []).map(shown)].join(" ");
    list.inert = false;
    redraw(pages, [page, answer.total], () => (answer.total > size ? pager(page, size, answer.total) : []));
  }

  const leave = () => close("view", "reason", "exact", "similar", "page");
  dialog.onclick = ({ target }) => (target === dialog || target.closest(".close")) && leave();
  dialog.oncancel = (event) => {
    event.preventDefault();
    leave();
  };
  onRevision(() => dialog.open && (hasFailed || mayFollow()) && load());
  return {
    load,
    open: () => open("view", name),
    show(state) {
      const wanted = state.view === name ? JSON.stringify([ask(state), state.page]) : null;
      if (wanted === showing) return;
      showing = wanted;
      if (!wanted) {
        nextSignal();
        return dialog.close();
      }
      if (!dialog.open) dialog.showModal();
      dialog.scrollTop = 0;
      note.textContent = waiting;
      list.inert = true; // It still holds the answer to another question.
      load();
    },
  };
}
