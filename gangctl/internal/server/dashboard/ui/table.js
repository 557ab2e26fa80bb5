import { h } from "./dom.js";
import { number } from "./format.js";

const pageSize = 100;

// rowsTable shows a page of rows at a time. A column is [heading, cell of a row, class], or false.
export function rowsTable(app, { title, rows, columns, key }) {
  const setting = `rows-${title.toLowerCase().replaceAll(" ", "-")}`;
  const shown = Number(app.view[setting]) || pageSize;
  const kept = columns.filter(Boolean);
  // On a phone each cell has its own heading.
  const row = (item) => h("tr", { key: key?.(item) }, kept.map(([heading, cell, kind]) => h("td", { class: kind, "data-label": heading }, cell(item))));
  return [
    h("div", { class: "scroll" },
      h("table", { "aria-label": title },
        h("thead", null, h("tr", null, kept.map(([heading, , kind]) => h("th", { scope: "col", class: kind }, heading)))),
        h("tbody", null, rows.slice(0, shown).map(row)))),
    rows.length > shown &&
      h("button", { onclick: () => app.set({ [setting]: shown + 5 * pageSize }) }, `Show more of ${number(rows.length - shown)} others`),
  ];
}

// table is a card with a rowsTable. If it has a filter, it tells how many rows that leaves out.
export function table(app, { rows: all, filter, empty, above, below, ...rest }) {
  const rows = filter ? all.filter(filter) : all;
  const size = rows.length < all.length ? `${number(rows.length)} of ${number(all.length)}` : number(all.length);
  return h("section", { key: rest.title, class: "card" },
    h("h2", null, rest.title, " ", h("span", { class: "quiet" }, size)),
    above,
    rows.length ? rowsTable(app, { ...rest, rows }) : h("p", { class: "quiet" }, all.length ? "None matches the search." : empty),
    below);
}
