import { now } from "./clock.js";

export const number = (value, digits = 2) => value.toLocaleString("en", { maximumFractionDigits: digits });

export const gpus = (milli) => number(milli / 1000, 3);

export const percent = (part, whole) => `${number(whole ? (100 * part) / whole : 0, 0)}%`;

export const count = (n, noun, digits) => `${number(n, digits)} ${noun}${n === 1 ? "" : "s"}`;

// waitingText names what waits. Independent members, such as an array's, wait one by one.
export const waitingText = (members, gangs) => [members && count(members, "member"), gangs && count(gangs, "gang")].filter(Boolean).join(" and ");

const dateAndTime = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

export const clockTime = (milliseconds) => dateAndTime.format(milliseconds);

export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

export const compareNames = new Intl.Collator("en", { numeric: true }).compare;

export function duration(seconds) {
  const s = Math.max(0, Math.round(seconds));
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min`;
  if (s < 86400) return `${Math.floor(s / 3600)} h ${Math.floor((s % 3600) / 60)} min`;
  return `${Math.floor(s / 86400)} d ${Math.floor((s % 86400) / 3600)} h`;
}

// between is the time from one moment to another, which is now if it is missing.
export const between = (from, to) => duration(((to ? Date.parse(to) : now()) - Date.parse(from)) / 1000);

// matches tells whether every word of a search is found in one of the texts.
export function matches(search, texts) {
  const all = texts.join("\n").toLowerCase();
  return search.toLowerCase().split(/\s+/).every((word) => all.includes(word));
}
