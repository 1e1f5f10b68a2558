// The table of a job's feeds: how far each has got, and which of its rows came again or never came.

import { byId, html, show } from "./dom.js";
import { percent } from "./format.js";

const exact = (rows) => rows.toLocaleString("en");

const columns = [
  ["Rows", (feed) => exact(feed.rows)],
  ["Came again", (feed) => exact(feed.repeated_rows)],
  ["Never came", (feed) => (feed.undelivered_rows ? `about ${exact(feed.undelivered_rows)}` : "0")],
];

function row(feed) {
  // Only a feed that is done shows 100%.
  const done = percent(feed.progress < 1 ? Math.min(feed.progress, 0.99) : 1);
  return html(
    "tr",
    {},
    html("th", { scope: "row", class: "text" }, feed.name),
    html("td", {}, html("progress", { value: feed.progress, "aria-label": "Progress" }), done),
    columns.map(([, format]) => html("td", { class: "number" }, format(feed))),
  );
}

export function drawFeeds({ job }) {
  byId("feeds").hidden = !job.feeds.length;
  const headings = [
    ["Feed", "Progress"].map((name) => html("th", {}, name)),
    columns.map(([name]) => html("th", { class: "number" }, name)),
  ];
  show(
    "accounts",
    html("table", {}, html("thead", {}, html("tr", {}, headings)), html("tbody", {}, job.feeds.map(row))),
    (job.feed_notes ?? []).map((line) => html("p", { class: "text" }, line)),
  );
}
