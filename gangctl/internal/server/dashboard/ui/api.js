// The token stays in this tab's session storage, and goes only to the controller, in a header.
const tokenKey = "caravan-token";

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;

export function setToken(token) {
  if (token) sessionStorage.setItem(tokenKey, token);
  else sessionStorage.removeItem(tokenKey);
}

// get never throws. It returns {value}, or {error, status} with status 0 if no answer came.
export async function get(path, query = []) {
  try {
    const response = await fetch(`${path}?${new URLSearchParams(query)}`, {
      headers: hasToken() ? { "X-Nomad-Token": sessionStorage.getItem(tokenKey) } : {},
      cache: "no-store",
      signal: AbortSignal.timeout(30000),
    });
    // An unhealthy controller describes itself with status 503.
    if (response.ok || path.endsWith("/health")) return { value: (await response.json()) ?? [] };
    return { error: (await response.text()).trim().slice(0, 500) || response.statusText, status: response.status };
  } catch (error) {
    return { error: `The controller doesn't answer (${error.message})`, status: 0 };
  }
}

export const denied = (answer) => answer?.status === 401 || answer?.status === 403;
