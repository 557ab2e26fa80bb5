// Pieces that several pages use.
import { h } from "./dom.js";
import { duration, number } from "./format.js";

export const jobLink = (namespace, id) =>
  h("a", { href: `#/job?${new URLSearchParams({ namespace, id })}` }, id);

export const nodeLink = (name) => h("a", { href: `#/gpus?${new URLSearchParams({ node: name })}` }, name);

// nomadLink is plain text if the address of Nomad's UI is not known.
export const nomadLink = (app, kind, id, text) =>
  app.nomad ? h("a", { href: `${app.nomad}/ui/${kind}/${encodeURIComponent(id)}`, rel: "noreferrer" }, text) : text;

export const badge = (state) => h("span", { class: `badge ${state}` }, state);

export const tile = (label, value, note, alarm) =>
  h("div", { class: alarm ? "tile alarm" : "tile" }, h("dt", null, label), h("dd", null, h("b", null, value), h("span", null, note)));

export function moment(time) {
  if (!time || Date.parse(time) < 0) return "–";
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const text = seconds > 0 ? `in ${duration(seconds)}` : `${duration(-seconds)} ago`;
  return h("time", { datetime: time, title: new Date(time).toLocaleString() }, text);
}

export function expectedStart(job) {
  if (!job.expected_start) return "unknown";
  return Date.parse(job.expected_start) > Date.now() ? moment(job.expected_start) : "due";
}

export const search = (app, label) =>
  h("input", {
    type: "search", id: "search", placeholder: `${label}  ( / )`, "aria-label": label, value: app.view.search ?? "",
    oninput: (event) => app.set({ search: event.target.value }),
  });

const pageSize = 100;

// table shows a page of rows at a time. A column is [heading, cell of a row, class].
export function table(app, { title, rows, columns, key, empty }) {
  const shown = app.view[title] ?? pageSize;
  const row = (item) => h("tr", { key: key?.(item) }, columns.map(([, cell, kind]) => h("td", { class: kind }, cell(item))));
  return h("section", { key: title, class: "card" },
    h("h2", null, title, " ", h("span", { class: "quiet" }, number(rows.length))),
    rows.length === 0 ? h("p", { class: "quiet" }, empty) : h("div", { class: "scroll" },
      h("table", { "aria-label": title },
        h("thead", null, h("tr", null, columns.map(([heading, , kind]) => h("th", { scope: "col", class: kind }, heading)))),
        h("tbody", null, rows.slice(0, shown).map(row)))),
    rows.length > shown &&
      h("button", { onclick: () => app.set({ [title]: shown + 5 * pageSize }) }, `Show more of ${number(rows.length - shown)} others`));
}
