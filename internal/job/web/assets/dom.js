// Every element is made here, and a string among its children is always text.

import { count } from "./format.js";

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") {
      for (const [property, setting] of Object.entries(value)) node.style.setProperty(property, setting);
    } else if (name.startsWith("on")) {
      node.addEventListener(name.slice(2), value);
    } else if (value !== undefined) {
      node.setAttribute(name, value);
    }
  }
  for (const child of present(children)) node.append(child);
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child !== undefined && child !== false);

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

/** Replaces an element's children, and keeps the keyboard's focus. It does nothing if they would look the same. */
export function show(id, ...children) {
  const part = byId(id);
  const fresh = fill(part.cloneNode(), {}, children);
  if (fresh.isEqualNode(part)) return;
  const focused = part.contains(document.activeElement) && document.activeElement.dataset.key;
  part.replaceChildren(...fresh.childNodes);
  [...part.querySelectorAll("[data-key]")].find((node) => node.dataset.key === focused)?.focus({ preventScroll: true });
}

/** Shows a note, or hides its element if there is none. */
export function note(id, text) {
  byId(id).hidden = !text;
  show(id, text);
}

const states = ["running", "succeeded", "failed", "killed"];

export const pill = (state) => html("span", { class: `pill ${states.includes(state) ? state : "other"}` }, state);

export const missingParts = (job) =>
  job.missing_parts && html("span", { class: "pill warning" }, `${count(job.missing_parts, "part")} missing`);

export async function fetchJSON(path, parameters = {}, outdated = new AbortController().signal) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  const signal = AbortSignal.any([outdated, AbortSignal.timeout(100_000)]);
  // Once a job has ended, YARN's proxy redirects to a page of its own.
  const answer = await fetch(`${path}?${query}`, { redirect: "error", signal });
  if (answer.headers.get("Content-Type")?.startsWith("application/json")) return answer.json();
  const isOurs = answer.headers.get("Content-Type")?.startsWith("text/plain");
  throw new Error(isOurs ? (await answer.text()).trim() : `the answer was not Treadle's (HTTP ${answer.status})`);
}
