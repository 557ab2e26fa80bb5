// The choice of a period, for the history and for usage. Days and months are those of the viewer's time zone.
import { day, hour, now, stamp } from "./clock.js";
import { h } from "./dom.js";
import { choice, chosen } from "./parts.js";

function monthStart(monthsAgo) {
  const today = new Date(now());
  return new Date(today.getFullYear(), today.getMonth() - monthsAgo).getTime();
}

// dayStart reads the value of a date field. It is NaN for an empty one.
function dayStart(date, daysLater = 0) {
  const start = new Date(`${date}T00:00`);
  return start.setDate(start.getDate() + daysLater);
}

// betweenDays takes them in either order.
function betweenDays(from, to) {
  if (from > to && to) return betweenDays(to, from);
  return [dayStart(from) || Math.min(monthStart(0), dayStart(to) || Infinity), dayStart(to, 1)];
}

// Each gives the start and the end, either of which may be missing.
export const periods = {
  week: { text: "Last 7 days", times: () => [now() - 7 * day] },
  hour: { text: "Last hour", times: () => [now() - hour] },
  day: { text: "Last 24 hours", times: () => [now() - day] },
  month: { text: "This month", times: () => [monthStart(0)] },
  "last-month": { text: "Last month", times: () => [monthStart(1), monthStart(0)] },
  dates: { text: "Between dates", times: (view) => betweenDays(view.from, view.to) },
};

export function periodQuery(app, options) {
  const [since, until] = options[chosen(app, "period", options)].times(app.view);
  return { since: since && stamp(since), until: until && stamp(until) };
}

// periodSource is a source whose query also has the chosen period.
export const periodSource = (app, options, { query, ...source }) => ({
  ...source, key: JSON.stringify([query, app.view.period, app.view.from, app.view.to]), query: () => ({ ...query, ...periodQuery(app, options) }),
});

export function periodControls(app, options, changes) {
  const date = (name, label) =>
    h("label", { key: name }, label, " ", h("input", { type: "date", value: app.view[name] ?? "", onchange: (event) => app.set({ [name]: event.target.value, ...changes }) }));
  return [choice(app, "period", "Period", options, changes), app.view.period === "dates" && [date("from", "First day"), date("to", "Last day")]];
}
