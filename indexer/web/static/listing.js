// A window onto the results. A search is asked of the API, only as deep as it is looked at.
// A photo's rank is its place in the results.

import { isSearch, searchOf } from "./address.js";
import { filtersOf, get, linked, post, refusal, stored, unlessNoIndex } from "./api.js";
import { isOffline, status } from "./status.js";

const DOUBTFUL = 60; // Matches are thought to be over once the others outnumber them by so many.
const BEST_BY_DATE = 60; // For a search by picture, which has no matches to tell.
const AFTER_A_WEIGHT = /(\S::[+-]?(?:\d+\.?\d*|\.\d+)),?\s+(?=\S)/g;
const NOTHING = { hits: [], ranks: [], start: 0, end: 0, total: 0, anchor: 0, notice_parts: [] };
let kept = null;

// The page has one box for many terms, so a weight ends one: "red koala::5 zebra" is two.
export const termsOf = (text = "") => text.replaceAll("\n", " ").replace(AFTER_A_WEIGHT, "$1\n").split("\n").filter((term) => term.trim());

async function example({ like, like_at: at, upload }, signal) {
  if (upload) {
    const { model, vector } = stored(`picture ${upload}`) ?? {};
    if (vector && model === status?.model) return { vector };
    throw refusal("The picture that you searched by is no longer kept. Drop it on the page again.");
  }
  if (!like) return {};
  const [file] = await post("api/links", { refs: [like] }, signal);
  if (!file) throw refusal("The photo that you searched by has left the index. Choose another.");
  return { like_id: file.id, at: at && Number(at) };
}

// The matches, then the rest by score. It leaves out those whose place a deeper search could change.
function arranged(hits, isWhole, byDate) {
  const best = byDate ? hits.toSorted((a, b) => b.score - a.score) : hits;
  const isJudged = best[0]?.match !== null;
  const [first, doubtful] = [[], []];
  const isOver = () => (isJudged ? doubtful.length >= first.length + DOUBTFUL : first.length === BEST_BY_DATE);
  for (const hit of best) if (!isOver()) (hit.match === false ? doubtful : first).push(hit);
  if (!isOver() && !isWhole) return { hits: byDate ? [] : first };
  const leading = new Set(first);
  const ordered = [...hits.filter((hit) => leading.has(hit)), ...best.filter((hit) => !leading.has(hit))];
  return { hits: ordered, matches: isJudged ? first.length : null, dated: byDate && !isJudged ? first.length : null };
}

async function search(state, depth, signal) {
  const top = Math.min(depth, status?.deepest ?? depth);
  const terms = { text: termsOf(state.q), add: termsOf(state.add), not: termsOf(state.not), ...(await example(state, signal)) };
  const options = { top, sort: state.sort, stack: !state.unstack, min_score: state.min_score && Number(state.min_score) };
  const { hits, notice_parts } = await post("v1/search", { ...terms, ...options, ...filtersOf(state) }, signal);
  const isWhole = hits.length < top || top === status?.deepest;
  const ends = { total: isWhole ? hits.length : null, is_cut_short: isWhole && hits.length === top };
  return { ...arranged(hits, isWhole, state.sort === "date"), ...ends, depth: top, notice_parts };
}

// The first of `values` that is near most of the others. One photo that has moved must not take the screen along.
export function steady(values, slack) {
  const middle = values.toSorted((a, b) => a - b)[values.length >> 1];
  return values.findIndex((value) => Math.abs(value - middle) <= slack);
}

async function searched(state, { around, rank, reach }, signal) {
  const name = [searchOf(state), status?.revision].join();
  const stopFor = (anchor) => anchor + (anchor < reach ? reach : Math.floor(1.5 * reach));
  let list = kept?.name === name ? kept : { hits: [], depth: 0, total: null };
  for (;;) {
    const places = new Map(list.hits.map((hit, place) => [linked(hit).key, place]));
    const ranks = around.map((key) => places.get(key)).filter((place) => place >= 0);
    const found = ranks[steady(ranks, reach)];
    const anchor = Math.max(Math.min(found ?? rank ?? 0, (list.total ?? Infinity) - 1), 0);
    const mayLieDeeper = around.length > 0 && !ranks.length && list.depth < 2 * (rank ?? Infinity) + 1000;
    if (list.total !== null || (!mayLieDeeper && list.hits.length >= stopFor(anchor))) {
      const start = Math.max(anchor - reach, 0);
      const hits = list.hits.slice(start, stopFor(anchor));
      return { ...list, hits, ranks: hits.map((_, place) => start + place), start, end: start + hits.length, anchor, is_found: found >= 0 };
    }
    list = kept = { name, ...(await search(state, Math.max(2 * list.depth, stopFor(anchor) + DOUBTFUL), signal)) };
  }
}

export function browsed(state, place, signal) {
  const order = { sort: state.sort === "date" && "date", stack: !state.unstack };
  return get("api/window", { ...filtersOf(state), ...order, ...place }, signal).catch(unlessNoIndex(NOTHING));
}

// About `reach` photos to each side of the keys in `around`, or else of `rank`.
export async function windowOf(state, place, signal) {
  const revision = status?.revision; // Taken first, so that the answer is never older than it.
  const found = await (isSearch(state) ? searched(state, place, signal).catch(unlessNoIndex(NOTHING)) : browsed(state, place, signal));
  const tile = (hit, at) => {
    const offline = [hit.path, ...hit.copies].every((path) => isOffline(path, hit.offline));
    return { ...linked(hit), rank: found.ranks[at], stack: undefined, stacked: hit.stack.length + 1, offline };
  };
  return { ...found, revision, hits: found.hits.map(tile) };
}
