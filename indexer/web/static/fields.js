// Ties a field to its key in the address. Typing moves the address, and only the address moves the field.

import { beforeLeaving, current, endStep, go, onChange } from "./address.js";

// `sofar` gives the part of unfinished text that can be used, or null. Returns a way to apply the whole.
export function bind(field, key, { delay = 200, sofar = (text) => text } = {}) {
  let [agreed, timer] = ["", null];

  function apply(value) {
    clearTimeout(timer);
    timer = null;
    if (value === null) return;
    agreed = value;
    go({ [key]: value }, key);
  }

  const applySofar = () => apply(sofar(field.value.trim()));
  const finish = () => {
    apply(field.value.trim());
    endStep();
  };
  field.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(applySofar, delay);
  });
  field.addEventListener("change", () => field.value.trim() !== String(current()[key] ?? "") && finish());
  beforeLeaving(() => timer && applySofar());
  onChange((state, hasTravelled) => {
    const value = String(state[key] ?? ""); // Several kinds match no choice of a menu, and show as chips alone.
    if (value === agreed && !hasTravelled) return;
    clearTimeout(timer);
    timer = null;
    field.value = agreed = value;
  });
  return finish;
}
