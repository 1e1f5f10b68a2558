// The tasks' output: its last lines, what comes after them, and on request what came before.

import { byId, fetchJSON, html, note } from "./dom.js";
import { clock } from "./format.js";

const mostFollowedLines = 3000;
const [log, lines, earlier] = ["log", "log-lines", "earlier"].map(byId);
const controls = { task: byId("log-task"), stream: byId("log-stream"), text: byId("log-text") };

/** The filter that is shown, and its `end` once it has an answer. A new filter outdates the calls for the last. */
let view = {};

const positionOf = ({ attempt, seq }) => `${attempt}-${seq}`;

// A terminal's colours and cursor moves would show as noise.
const escapes = new RegExp(`${String.fromCharCode(27)}\\[[0-9;?]*[A-Za-z]`, "g");

const kindOf = ({ stream }) => (stream === "stdout" || stream === "stderr" ? stream : "remark");

const draw = (line) =>
  html(
    "div",
    { class: kindOf(line), "data-position": positionOf(line) },
    html("time", {}, clock(line.time)),
    html("b", {}, line.task),
    html("span", {}, (line.text ?? "").replace(escapes, "")),
  );

async function ask(range, take) {
  const asked = view;
  if (asked.isAsking) return;
  asked.isAsking = true;
  try {
    const answer = await fetchJSON("output.json", { ...asked.filter, ...range });
    if (asked !== view) return;
    take(answer);
    const isFiltered = Object.values(asked.filter ?? {}).some(Boolean);
    note("log-note", !lines.firstChild && (isFiltered ? "No line matches." : "Nothing has been printed."));
  } catch (error) {
    if (asked === view && !(range.after && lines.firstChild))
      note("log-note", `Cannot read the logs: ${error.message}`);
  } finally {
    asked.isAsking = false;
  }
}

export function followLog() {
  return ask({ after: view.end }, (answer) => {
    const isAtEnd = !view.end || log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    if (!view.end || answer.has_earlier) {
      if (!isAtEnd) return; // lines would be pulled from under their reader
      lines.replaceChildren();
      earlier.hidden = !answer.has_earlier;
    }
    view.end = positionOf(answer.end);
    lines.append(...answer.lines.map(draw));
    if (!isAtEnd) return;
    while (answer.lines.length && lines.childElementCount > mostFollowedLines) {
      lines.firstChild.remove();
      earlier.hidden = false;
    }
    log.scrollTop = log.scrollHeight;
  });
}

function refilter() {
  view = { filter: Object.fromEntries(Object.entries(controls).map(([name, control]) => [name, control.value])) };
  followLog();
}

export function filterLog(task) {
  controls.task.value = task ?? "";
  refilter();
}

export function offerTasks({ job, tasks }) {
  if (controls.task.length > 1) return;
  const types = Object.keys(job.instances ?? {}).filter(
    (type) => job.instances[type] > 1 && job.instances[type] < tasks.length,
  );
  for (const type of types) controls.task.add(html("option", { value: type }, `Every ${type}`));
  for (const { name } of tasks) controls.task.add(html("option", { value: name }, name));
}

let typing;
controls.text.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(refilter, 250);
});
controls.task.addEventListener("change", refilter);
controls.stream.addEventListener("change", refilter);
earlier.addEventListener("click", () =>
  ask({ before: lines.firstChild.dataset.position }, (answer) => {
    const fromEnd = log.scrollHeight - log.scrollTop;
    lines.prepend(...answer.lines.map(draw));
    earlier.hidden = !answer.has_earlier;
    log.scrollTop = log.scrollHeight - fromEnd;
  }),
);
