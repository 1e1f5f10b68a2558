// Which charts a job has, and which lines are in them.

import { byId, html, show } from "./dom.js";
import { amount, count, memory, percent } from "./format.js";
import { groupBy, maxOf } from "./model.js";
import { drawPlot, restoreCursor } from "./plot.js";

const colours = 8;
const bins = 150;

const hasFeed = (run) => run.usage.first_batch_seconds;
const hasGPU = (run) => run.usage.sampled_gpus;
const always = () => true;

const measures = [
  { key: "rows", title: "Rows a second", format: amount, applies: hasFeed },
  { key: "wait", title: "Waiting for input", format: percent, applies: hasFeed, top: 1 },
  { key: "gpu", title: "GPU use", format: percent, applies: hasGPU, top: 1 },
  { key: "cpu", title: "CPU cores", format: amount, applies: always, request: "vcores" },
  { key: "memory", title: "Memory", format: memory, applies: always, request: "memory_mb", isBinary: true },
  { key: "gpuMemory", title: "GPU memory", format: memory, applies: hasGPU, isBinary: true },
];

export function drawCharts({ job, span, runs, tasks }, chosen, choose) {
  const sampled = tasks.filter((task) => task.runs.some((run) => run.samples.length));
  const groups = groupsOf(sampled, chosen);
  show(
    "lines",
    groups.map(({ name, label, colour, isAggregate, isDim }) => {
      const content = [html("i", { class: `colour-${colour}` }), label];
      const press = { type: "button", "data-key": name, "aria-pressed": name === chosen, onclick: () => choose(name) };
      return html("li", { class: isDim ? "dim" : undefined }, isAggregate ? content : html("button", press, content));
    }),
  );
  const plots = byId("plots");
  if (!sampled.length) {
    const text = job.state === "running" ? "There are no samples yet." : "No task ran long enough to be sampled.";
    plots.replaceChildren(html("p", { class: "empty" }, text));
    return;
  }
  const shown = measures.filter((measure) => runs.some((run) => run.samples.length && measure.applies(run)));
  const frames = shown.map((measure) => html("figure", {}, html("figcaption", {}, measure.title)));
  plots.classList.toggle("thirds", shown.length % 3 === 0);
  const old = [...plots.children];
  plots.append(...frames); // before the old ones go, so that the page never gets shorter
  const width = frames[0].clientWidth;
  shown.forEach((measure, index) => {
    const lines = groups.map((group) => lineOf(group, measure, span)).filter((line) => line.segments.length);
    const focus = runs.filter((run) => run.samples.length && (!chosen || run.task === chosen));
    const request = measure.request && maxOf(focus, (run) => run.resources[measure.request]);
    const isMixed = request && focus.some((run) => run.resources[measure.request] !== request);
    const requestLabel = request && `${isMixed ? "up to " : ""}${measure.format(request)} granted`;
    drawPlot(frames[index], { ...measure, lines, span, width, request, requestLabel });
  });
  for (const frame of old) frame.remove();
  restoreCursor();
}

/** Each task has a line of its own until the colours run out. Then each type has one, with its range. */
function groupsOf(tasks, chosen) {
  const single = (task) => ({ name: task.name, label: task.name, runs: task.runs });
  const aggregate = ([type, like]) =>
    like.length === 1
      ? single(like[0])
      : {
          name: type,
          label: `${count(like.length, type)}: median and range`,
          runs: like.flatMap((task) => task.runs),
          isAggregate: true,
        };
  const groups = tasks.length <= colours ? tasks.map(single) : [...groupBy(tasks, (task) => task.type)].map(aggregate);
  const picked = tasks.find((task) => task.name === chosen);
  if (picked && !groups.some((group) => group.name === chosen)) groups.push(single(picked));
  return groups.map((group, index) => ({
    ...group,
    colour: index % colours,
    isDim: Boolean(picked) && group.name !== chosen && !group.isAggregate,
  }));
}

function lineOf(group, { key, applies }, span) {
  const runs = group.runs.filter((run) => run.samples.length && applies(run));
  const own = (run) => run.samples.map(({ from, to, [key]: value }) => ({ from, to, value }));
  return { ...group, segments: group.isAggregate ? summariseByTime(runs.flatMap(own), span) : runs.map(own) };
}

/** Gives the minimum, median and maximum at evenly spaced times. A segment ends where no task runs. */
function summariseByTime(samples, span) {
  const width = span / bins;
  const values = Array.from({ length: bins }, () => []);
  for (const { from, to, value } of samples) {
    for (let bin = Math.round(from / width); bin < Math.min(Math.round(to / width), bins); bin++)
      values[bin].push(value);
  }
  const segments = [[]];
  values.forEach((found, bin) => {
    if (!found.length) {
      segments.push([]);
      return;
    }
    found.sort((a, b) => a - b);
    const value = found[found.length >> 1];
    segments.at(-1).push({ from: bin * width, to: (bin + 1) * width, value, low: found[0], high: found.at(-1) });
  });
  return segments.filter((segment) => segment.length);
}
