// The table of tasks, with a bar for each run.

import { byId, html, note, pill, show } from "./dom.js";
import { amount, count, duration, memory, percent, resources, timeTicks } from "./format.js";
import { totals } from "./model.js";

const phaseNames = {
  staging: "uploading",
  queueing: "in the queue",
  allocating: "getting containers",
  launching: "launching",
  initializing: "until the first batch",
  working: "running",
  finishing: "finishing",
};

const defaultRows = 16;
let rowLimit = defaultRows;

export function showMoreTasks() {
  rowLimit *= 4;
}

export function drawTimeline(model, chosen, choose) {
  const { span, phases, tasks, runs } = model;
  show(
    "phases",
    phases.map(({ name, from, to }) =>
      html("li", {}, html("i", { class: name }), phaseNames[name], html("b", {}, duration(to - from))),
    ),
  );

  const filter = byId("task-filter");
  filter.hidden = tasks.length <= defaultRows;
  const wanted = filter.value.trim().toLowerCase();
  const matching = tasks.filter((task) =>
    `${task.name} ${task.last?.host} ${task.state}`.toLowerCase().includes(wanted),
  );
  if (matching.length > rowLimit) {
    const hasFailed = (task) => task.runs.some((run) => run.result === "failed");
    matching.sort((a, b) => hasFailed(b) - hasFailed(a));
  }
  note(
    "more-tasks",
    matching.length > rowLimit && `Show more of the other ${count(matching.length - rowLimit, "task")}`,
  );

  const hasFeed = runs.some((run) => run.usage.first_batch_seconds);
  const columns = [
    hasFeed && ["Rows/s", "speed", amount],
    hasFeed && ["Wait", "wait", percent],
    ["Cores", "cpu", (cores) => cores.toFixed(2)],
    runs.some((run) => run.usage.sampled_gpus) && ["GPU", "gpu", percent],
    ["Peak", "peak", memory],
  ].filter(Boolean);
  const place = (from, to) => ({ left: `${(100 * from) / span}%`, width: `${(100 * (to - from)) / span}%` });
  const bar = (kind, title, from, to) =>
    to > from &&
    html("i", { class: kind, title: `${title}: ${duration(to - from)}`, style: place(from, Math.min(to, span)) });
  const track = (...bars) => html("td", { class: "track" }, html("div", {}, bars));

  const row = (task) => {
    const figures = totals(task.runs);
    const { last } = task;
    return html(
      "tr",
      { class: task.name === chosen ? "chosen" : undefined },
      html(
        "th",
        { scope: "row" },
        html("button", { type: "button", "data-key": task.name, onclick: () => choose(task.name) }, task.name),
      ),
      html(
        "td",
        { title: last?.cause },
        pill(task.state),
        last?.restarts > 0 && html("small", {}, count(last.restarts, "restart")),
      ),
      html(
        "td",
        { class: "host", title: last && `${last.host}, ${last.container}: ${resources(last.resources)}` },
        last?.host,
      ),
      track(task.runs.map((run) => barsOf(run, bar, span))),
      columns.map(([, key, format]) =>
        html("td", { class: "number" }, figures[key] === undefined ? "–" : format(figures[key])),
      ),
    );
  };
  const ticks = timeTicks(span, 7).filter((tick) => tick < 0.96 * span);
  const axis = ticks.map((tick) => html("span", { style: { left: `${(100 * tick) / span}%` } }, duration(tick)));
  show(
    "timeline",
    html(
      "table",
      {},
      html(
        "thead",
        {},
        html(
          "tr",
          {},
          ["Task", "State", "Host"].map((name) => html("th", {}, name)),
          html("th", { class: "track" }, html("div", {}, axis)),
          columns.map(([name]) => html("th", { class: "number" }, name)),
        ),
      ),
      html(
        "tbody",
        {},
        html(
          "tr",
          {},
          html("th", { scope: "row" }, "job"),
          html("td", {}, pill(model.job.state)),
          html("td", { class: "host" }, model.job.masters.at(-1)?.host),
          track(phases.map(({ name, from, to }) => bar(name, phaseNames[name], from, to))),
          html("td", { colspan: columns.length }),
        ),
        matching.slice(0, rowLimit).map(row),
      ),
    ),
  );
}

function barsOf({ times: { allocated, ready, started, end }, usage, result, cause }, bar, span) {
  const firstBatch = Math.min(started + (usage.first_batch_seconds ?? 0), end);
  return [
    bar("launching", "launching", allocated, ready ?? end),
    bar("allocating", "waiting for the other tasks", ready, started ?? end),
    bar("initializing", phaseNames.initializing, started, firstBatch),
    bar("working", phaseNames.working, firstBatch, end),
    result === "failed" && html("b", { title: cause, style: { left: `${(100 * end) / span}%` } }),
  ];
}
