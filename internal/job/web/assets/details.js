// The foot of a job's page: what has happened to it, and how it was set up.

import { html, show } from "./dom.js";
import { clock, count, date, resources } from "./format.js";
import { groupBy } from "./model.js";

const endings = { killed: "was killed", stopped: "was stopped" };

const maxEvents = 500;

export function drawEvents({ job, runs }) {
  const events = [
    ...job.masters.map(({ attempt, host, started }) => ({
      time: started,
      kind: attempt > 1 ? "warning" : "notice",
      text:
        attempt > 1 ? `application master ${attempt} takes over, on ${host}` : `the application master runs on ${host}`,
    })),
    ...runs
      .filter((run) => run.result === "failed")
      .map(({ ended, task, cause }) => ({ time: ended, kind: "failed", task, text: cause })),
    ...job.messages,
    ...[...groupBy(runs, (run) => run.started)]
      .filter(([time]) => time)
      .map(([time, started]) => ({
        time,
        text: `${started.length > 1 ? count(started.length, "task") : started[0].task} started`,
      })),
    ...(job.end ? [{ time: job.end.time, kind: job.state, text: `the job ${endings[job.state] ?? job.state}` }] : []),
  ].sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
  const colours = { warning: "warning", restarted: "warning", stacks: "warning", killed: "warning", failed: "failure" };
  const row = ({ time, kind, task, text }) =>
    html(
      "tr",
      { class: colours[kind] },
      html("td", {}, html("time", { title: date(time) }, clock(time))),
      html(
        "td",
        { class: "text" },
        task && kind !== "restarted" && html("b", {}, task, " "),
        kind === "stacks" ? html("pre", {}, text) : text,
      ),
    );
  show(
    "messages",
    events.length > maxEvents &&
      html("p", { class: "empty" }, `${count(events.length - maxEvents, "earlier event")} in the JSON`),
    html("table", {}, html("tbody", {}, events.slice(-maxEvents).map(row))),
  );
}

export function drawSettings({ job }) {
  const row = ([name, value]) =>
    html("tr", {}, html("th", { scope: "row" }, name), html("td", { class: "text" }, value));
  const types = (job.types ?? []).map((type) => [
    `${job.instances[type.name]} × ${type.name}`,
    resources(type.resources),
  ]);
  const settings = Object.entries(job.settings ?? {}).map(([key, value]) => [
    key,
    value.replaceAll("=(hidden),", "=(hidden)\n"),
  ]);
  if (job.master) types.push(["application master", resources(job.master)]);
  show(
    "settings",
    html("table", {}, html("tbody", {}, types.map(row)), html("tbody", { class: "code" }, settings.map(row))),
    !types.length && html("p", { class: "empty" }, "This history has no configuration."),
  );
}
