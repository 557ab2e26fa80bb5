// Requests to the controller. The token stays in this tab's session storage, and goes only to the controller, in a header.
const tokenKey = "caravan-token";
const loginKey = "caravan-login";

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;

export function setToken(token) {
  if (token) sessionStorage.setItem(tokenKey, token);
  else sessionStorage.removeItem(tokenKey);
}

// The login name says who the viewer is where Nomad has no ACLs.
export const login = () => localStorage.getItem(loginKey) ?? "";
export const setLogin = (name) => localStorage.setItem(loginKey, name);

function headers() {
  // A header carries bytes, not letters.
  const all = { "X-Caravan-Login": String.fromCharCode(...new TextEncoder().encode(login())) };
  if (hasToken()) all["X-Nomad-Token"] = sessionStorage.getItem(tokenKey);
  return all;
}

// parameters leaves out those without a value, and repeats one whose value is a list.
export const parameters = (query = {}) =>
  new URLSearchParams(Object.entries(query).flatMap(([name, value]) => [value].flat().filter((v) => v || v === 0).map((v) => [name, v])));

// request never throws. It returns {value}, or {error, status} with status 0 if no answer came.
export async function request(path, query, { method = "GET", read = "json" } = {}) {
  try {
    // Paths are relative, so that a reverse proxy can add a prefix.
    const response = await fetch(`../${path}?${parameters(query)}`, { method, headers: headers(), cache: "no-store", signal: AbortSignal.timeout(30000) });
    const isJSON = response.headers.get("Content-Type") === "application/json";
    // An unhealthy controller describes itself with status 503.
    if (response.ok || (path === "v1/health" && isJSON)) return { value: (await response[read]()) ?? [] };
    const isOurs = response.headers.get("Content-Type")?.startsWith("text/plain");
    const text = isOurs && (await response.text()).trim().slice(0, 1000);
    return { error: text || `The controller doesn't answer (status ${response.status})`, status: response.status };
  } catch (error) {
    return { error: `The controller doesn't answer (${error.message})`, status: 0 };
  }
}

export const denied = (answer) => answer?.status === 401 || answer?.status === 403;
export const missing = (answer) => answer?.status === 404;
export const unknownToken = (answer) => denied(answer) && answer.error.includes("unknown to Nomad");
