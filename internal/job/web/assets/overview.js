// The top of a job's page: its name, how it has ended, and its main figures.

import { byId, html, missingParts, pill, show } from "./dom.js";
import { amount, clock, count, date, duration, memory, percent, plain } from "./format.js";
import { maxOf, sum, totals } from "./model.js";

export function drawOverview(model, showLog) {
  const { job } = model;
  document.title = `${job.name || job.id} · ${job.state} · Treadle`;
  byId("all-jobs").hidden = job.live;
  const tasks = model.types.map(([type, instances]) => `${instances} × ${type}`);
  const facts = [job.user, job.queue && `queue ${job.queue}`, date(job.submitted), tasks.join(", ")];
  show(
    "heading",
    html("h1", {}, job.name || job.id),
    pill(job.state),
    missingParts(job),
    html("span", { class: "spacer" }),
    boardLinks(job),
    html(
      "p",
      {},
      html("code", {}, job.id),
      facts.filter(Boolean).map((fact) => html("span", {}, fact)),
    ),
  );
  show("outcome", outcome(job, showLog));
  show(
    "figures",
    figures(model).map(([name, value, detail]) =>
      html("div", { class: "card" }, html("dt", {}, name), html("dd", {}, value ?? "–"), html("dd", {}, detail)),
    ),
  );
}

function boardLinks({ tensorboard, live }) {
  if (!tensorboard?.startsWith("http://")) return [];
  // YARN's proxy passes no POST on, and with this parameter TensorBoard sends none.
  // The queries of its first tab are more than that proxy can parse.
  const relayed = {
    href: "tensorboard/?tensorboardColab=true#scalars",
    title: "TensorBoard, if you cannot reach its node",
  };
  return [html("a", { class: "button", href: tensorboard }, "TensorBoard"), live && html("a", relayed, "via proxy")];
}

const describeShortfall = ({ folder, missing_parts: missing }) =>
  missing
    ? `${folder} has ${count(missing, "part")} missing, and no _SUCCESS.`
    : `${folder} has no part missing, but no _SUCCESS, since a task did not close it.`;

function outcome(job, showLog) {
  const { first_failure: first, end } = job;
  const banner = (kind, title, event) =>
    html(
      "section",
      { class: `banner ${kind}` },
      html("h2", {}, title, html("time", {}, clock(event.time))),
      html("p", {}, plain(event.text)),
      event.exit?.stderr && html("pre", {}, plain(event.exit.stderr.join("\n"))),
      event.advice && html("p", {}, html("strong", {}, "Advice: "), plain(event.advice)),
      event.task && html("button", { type: "button", onclick: () => showLog(event.task) }, `Log of ${event.task}`),
    );
  const isFatal = first?.kind === "job_ended";
  return [
    first && banner(isFatal || job.state === "failed" ? "failure" : "warning", "First failure", first),
    job.state === "failed" && !isFatal && banner("failure", "What ended the job", end),
    job.state === "killed" && banner("warning", "Killed", end),
    end?.incomplete_results &&
      banner("warning", "Incomplete results", {
        time: end.time,
        text: end.incomplete_results.map(describeShortfall).join("\n"),
        advice: 'Run the job again with mode="resume" to finish them.',
      }),
    job.state === "unfinished" &&
      banner("warning", "This history has no end", {
        time: job.until,
        text: "The job is still running, or its application master was lost. This is what was stored until then.",
      }),
  ];
}

function figures({ job, span, runs, phases }) {
  const working = phases.find((phase) => phase.name === "working");
  const startUp = working?.from ?? span;
  const { rows, wait, cpu, gpu } = totals(runs);
  const hasFeed = runs.some((run) => run.usage.first_batch_seconds);
  const firstBatch = span - maxOf(runs, (run) => span - (run.times.started + run.usage.first_batch_seconds) || 0);
  const noFeed = job.end ? "no feed was read" : "no feed so far";
  const limit = runs.find((run) => run.usage.feed_limit)?.usage.feed_limit;
  const fullness = (run) => run.peak / (run.resources.memory_mb || Infinity);
  const highest = maxOf(runs, fullness);
  const fullest = highest ? runs.find((run) => fullness(run) === highest) : undefined;
  const held = sum(runs, (run) => run.resources.vcores * run.seconds);
  const restarts = job.messages.filter((message) => message.kind === "restarted").length;
  const known = (value, format) => (value === undefined ? undefined : format(value));
  return [
    ["Elapsed", duration(span), restarts ? count(restarts, "restart") : "since submission"],
    ["Start-up", duration(startUp), `${percent(startUp / span)} of the time`],
    hasFeed
      ? ["Rows", amount(rows), `${amount(rows / Math.max((working?.to ?? span) - firstBatch, 0.001))} a second`]
      : ["Rows", undefined, noFeed],
    ["Input wait", known(wait, percent), hasFeed ? (limit ? `limited by ${limit}` : "after the first batch") : noFeed],
    runs.some((run) => run.resources.gpus)
      ? ["GPU use", known(gpu, percent), gpu === undefined ? "no GPU was sampled" : "mean of all cards"]
      : ["CPU use", known(cpu, () => percent(sum(runs, (run) => run.cpuSeconds) / held)), "of the vcores asked for"],
    [
      "Peak memory",
      fullest && memory(fullest.peak),
      fullest && `${percent(highest)} of ${memory(fullest.resources.memory_mb)}, ${fullest.task}`,
    ],
  ];
}
