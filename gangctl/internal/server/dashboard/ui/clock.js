// The time by the controller's clock. All times on the pages are its own, and the browser's clock may be wrong.
let ahead = 0;

export const now = () => Date.now() + ahead;

export function setClock(time) {
  if (time) ahead = Date.parse(time) - Date.now();
}

export const minute = 60e3;
export const hour = 60 * minute;
export const day = 24 * hour;

export const stamp = (milliseconds) => new Date(milliseconds).toISOString();
