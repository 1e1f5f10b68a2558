// The tasks' output: its last lines, what comes after them, and on request what came before.

import { byId, fetchJSON, html, note } from "./dom.js";
import { clock, plain } from "./format.js";

const maxFollowedLines = 3000;
const [log, lines, earlier] = ["log", "log-lines", "earlier"].map(byId);
const controls = { task: byId("log-task"), stream: byId("log-stream"), text: byId("log-text") };

/** A view is a filter and its queue of requests. An answer adds the positions `start` and `end`. */
const newView = (filter) => ({ filter, calls: Promise.resolve(), outdated: new AbortController() });
let view = newView({});

const positionOf = ({ attempt, seq }) => `${attempt}-${seq}`;

const kindOf = ({ stream }) => (stream === "stdout" || stream === "stderr" ? stream : "remark");

/** Skips lines that are shown already, as a new master logs some again. A line's task and time identify it. */
function draw(answer) {
  const shown = new Set([...lines.children].map((line) => line.dataset.identity));
  const identity = ({ task, time }) => `${task} ${time}`;
  return answer.lines
    .filter((line) => !shown.has(identity(line)))
    .map((line) =>
      html(
        "div",
        { class: kindOf(line), "data-position": positionOf(line), "data-identity": identity(line) },
        html("time", {}, clock(line.time)),
        html("b", {}, line.task),
        html("span", {}, plain(line.text)),
      ),
    );
}

function queueRequest(rangeOf, take) {
  const askedView = view;
  askedView.calls = askedView.calls.then(async () => {
    const range = rangeOf();
    try {
      const answer = await fetchJSON("output.json", { ...askedView.filter, ...range }, askedView.outdated.signal);
      if (askedView !== view) return;
      take(answer);
      const isFiltered = Object.values(askedView.filter).some(Boolean);
      note("log-note", !lines.firstChild && (isFiltered ? "No line matches." : "Nothing has been printed."));
    } catch (error) {
      if (askedView === view && !range.after) note("log-note", `Cannot read the logs: ${error.message}`);
    }
  });
  return askedView.calls;
}

function beginAt(answer) {
  earlier.hidden = !answer.has_earlier;
  if (answer.lines.length) view.start = positionOf(answer.lines[0]);
}

export function followLog() {
  return queueRequest(
    () => (view.end ? { after: view.end, lines: maxFollowedLines } : {}),
    (answer) => {
      const startsAnew = !view.end || answer.has_earlier;
      const isAtEnd = startsAnew || log.scrollHeight - log.scrollTop - log.clientHeight < 40;
      if (startsAnew) {
        lines.replaceChildren();
        beginAt(answer);
      }
      view.end = positionOf(answer.end);
      lines.append(...draw(answer));
      // Lines are not pulled from under somebody who has scrolled up, unless there are far too many.
      while (answer.lines.length && lines.childElementCount > maxFollowedLines * (isAtEnd ? 1 : 10)) {
        lines.firstChild.remove();
        view.start = lines.firstChild.dataset.position;
        earlier.hidden = false;
      }
      if (isAtEnd) log.scrollTop = log.scrollHeight;
    },
  );
}

function showEarlier(answer) {
  const fromEnd = log.scrollHeight - log.scrollTop;
  lines.prepend(...draw(answer));
  beginAt(answer);
  log.scrollTop = log.scrollHeight - fromEnd;
}

function refilter() {
  view.outdated.abort();
  // YARN's proxy fails on some characters in a query, however they are escaped.
  const hex = [...new TextEncoder().encode(controls.text.value)]
    .map((byte) => byte.toString(16).padStart(2, "0"))
    .join("");
  view = newView({ task: controls.task.value, stream: controls.stream.value, hex });
  followLog();
}

export function filterLog(task) {
  controls.task.value = task ?? "";
  refilter();
}

export function offerTasks({ types, tasks }) {
  if (controls.task.length > 1) return;
  for (const [type, instances] of types) {
    if (instances > 1 && types.length > 1) controls.task.add(html("option", { value: type }, `Every ${type}`));
  }
  for (const { name } of tasks) controls.task.add(html("option", { value: name }, name));
}

let typing;
controls.text.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(refilter, 250);
});
controls.task.addEventListener("change", refilter);
controls.stream.addEventListener("change", refilter);
earlier.addEventListener("click", () => queueRequest(() => ({ before: view.start }), showEarlier));
