// The list of jobs, from jobs.json.

import { byId, fetchJSON, html, missingParts, note, pill, show } from "./dom.js";
import { count, date, duration } from "./format.js";

let limit = 100;
let listing;
let timer;

function row(job) {
  const end = job.finished ? Date.parse(job.finished) : job.state !== "unknown" && Date.now();
  const seconds = end && job.submitted && Math.max(end - Date.parse(job.submitted), 0) / 1000;
  return html(
    "tr",
    {},
    html(
      "th",
      { scope: "row", class: "text" },
      html("a", { href: `jobs/${encodeURIComponent(job.key)}/`, "data-key": job.key }, job.name || job.id),
    ),
    html("td", {}, pill(job.state), " ", missingParts(job)),
    html("td", {}, html("code", {}, job.id)),
    [job.user, job.queue, date(job.submitted)].map((text) => html("td", {}, text)),
    html("td", { class: "number" }, seconds ? duration(seconds) : "–"),
  );
}

function draw() {
  if (!listing) return;
  const wanted = byId("filter").value.trim().toLowerCase();
  const jobs = listing.jobs.filter(({ name, id, user, queue, state }) =>
    `${name} ${id} ${user} ${queue} ${state}`.toLowerCase().includes(wanted),
  );
  const head = ["Name", "State", "ID", "User", "Queue", "Submitted"].map((name) => html("th", {}, name));
  const absence = wanted
    ? "No job matches."
    : "There are no jobs. If yours have a treadle.history.dir, give the same with --conf.";
  show(
    "jobs",
    jobs.length
      ? html(
          "table",
          {},
          html("thead", {}, html("tr", {}, head, html("th", { class: "number" }, "Time"))),
          html("tbody", {}, jobs.map(row)),
        )
      : html("p", { class: "empty" }, absence),
  );
  note("older", listing.older > 0 && `Show more of the ${count(listing.older, "older job")}`);
}

async function refresh() {
  try {
    listing = await fetchJSON("jobs.json", { limit });
    note(
      "trouble",
      listing.problems.length > 0 && `The list may be incomplete.\n${listing.problems.slice(0, 5).join("\n")}`,
    );
    draw();
  } catch (error) {
    note("trouble", `Cannot list the jobs: ${error.message}`);
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, 30_000);
}

byId("filter").addEventListener("input", draw);
byId("older").addEventListener("click", () => {
  limit *= 4;
  refresh();
});
refresh();
