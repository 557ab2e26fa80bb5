// Small pieces that several pages use.
import { parameters } from "./api.js";
import { now } from "./clock.js";
import { h } from "./dom.js";
import { duration, number, percent } from "./format.js";

export const jobAddress = (query) => `#/job?${parameters(query)}`;

export const jobLink = (namespace, id, run) => h("a", { href: jobAddress({ namespace, run, id }) }, id);

// historyLink leads to a search of all time.
export const historyLink = (query, text) => h("a", { href: `#/history?${parameters({ ...query, period: "all" })}` }, text);

export const nodeLink = (name) => h("a", { href: `#/gpus?${parameters({ node: name })}` }, name);

// nomadLink is plain text if the address of Nomad's UI is not known.
export const nomadLink = (app, kind, id, text) =>
  app.nomad ? h("a", { href: `${app.nomad}/ui/${kind}/${encodeURIComponent(id)}`, rel: "noreferrer" }, text) : text;

// stateOf is a job's state in the words of gangctl status.
export const stateOf = (job) => (job.paused && "paused") || (job.stopping && "stopping") || (job.state === "running" && job.launcher) || job.state;

export const badge = (state) => h("span", { class: `badge ${state}` }, state);

const palette = [0.68, 0.82].flatMap((light) => [65, 105, 150, 195, 240, 285, 330].map((hue) => ({ colour: `oklch(${light} 0.13 ${hue})`, jobs: 0 })));
const colours = new Map();

// colour is the same for a job on all pages, and grey for one that the user may not read. Derived jobs have their parent's.
// A job gets the one that its name leads to, unless that is in more use than another.
export function colour({ namespace, parent, job }) {
  if (!job) return "var(--quiet)";
  const key = `${namespace}/${parent ?? job}`;
  if (!colours.has(key)) {
    const first = [...key].reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) % 1000003, 0);
    const chosen = palette.map((_, i) => palette[(first + 3 * i) % palette.length]).reduce((best, next) => (next.jobs < best.jobs ? next : best));
    chosen.jobs++;
    colours.set(key, chosen.colour);
  }
  return colours.get(key);
}

export const tile = (label, value, note, alarm) =>
  h("div", { key: label, class: alarm ? "tile alarm" : "tile" }, h("dt", null, label), h("dd", null, h("b", null, value), h("span", null, note)));

export const card = (title, ...children) => h("section", { key: title, class: "card", "aria-label": title }, h("h2", null, title), children);

export const note = (...texts) => h("p", { class: "quiet" }, texts);

// legend takes pairs of a text and a swatch, which is a class or a colour.
export const legend = (entries) =>
  h("ul", { class: "legend", "aria-label": "Legend" }, entries.map(([text, swatch]) =>
    h("li", null, h("i", swatch.includes("(") ? { class: "swatch", style: `background: ${swatch}` } : { class: `swatch ${swatch}` }), text)));

export const isTime = (time) => Date.parse(time) > 0;

const timeElement = (time, text) => h("time", { datetime: time, title: new Date(time).toLocaleString() }, text);

// ago is for what has happened. Clocks differ a little, so that may seem to be ahead.
export const ago = (time) => (isTime(time) ? timeElement(time, `${duration((now() - Date.parse(time)) / 1000)} ago`) : "–");

export function expectedStart({ expected_start: time, may_start_later: orLater }) {
  if (!time) return "unknown";
  return [Date.parse(time) > now() ? timeElement(time, `in ${duration((Date.parse(time) - now()) / 1000)}`) : "due", orLater && " or later"];
}

// usedPart says how much was used of the GPU-hours whose use is known. An older release didn't count those.
export function usedPart({ booked_gpu_hours: booked, sampled_gpu_hours: sampled, used_gpu_hours: used }) {
  if (!sampled) return used ? percent(used, booked) : "unknown";
  return [percent(used, sampled), sampled < 0.95 * booked && h("div", { class: "quiet" }, `of ${number(sampled)} h sampled`)];
}

export const search = (app, label, changes) =>
  h("input", {
    type: "search", id: "search", placeholder: `${label}  ( / )`, "aria-label": label, value: app.view.search ?? "", maxlength: 100,
    oninput: (event) => app.set({ search: event.target.value, ...changes }),
  });

// chosen returns the key of the option that the view has under a name, or else the first.
export const chosen = (app, name, options) => (Object.hasOwn(options, app.view[name]) ? app.view[name] : Object.keys(options)[0]);

// choice is a menu for that. An option is its text, or has one.
export const choice = (app, name, label, options, changes) =>
  h("select", { key: name, "aria-label": label, value: chosen(app, name, options), onchange: (event) => app.set({ [name]: event.target.value, ...changes }) },
    Object.entries(options).map(([value, option]) => h("option", { value }, option.text ?? option)));
