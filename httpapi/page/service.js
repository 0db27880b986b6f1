// Requests to the service.

// How long the service may take over the status, or past a question's timeout.
const patienceMs = 4000;
let cluster = new URLSearchParams(location.search).get("cluster") ?? "";

// address is relative, for a proxy that serves the page under a prefix.
function address(route, fields = []) {
  const url = new URL(route, location.origin + location.pathname);
  url.search = new URLSearchParams(cluster === "" ? fields : [...fields, ["cluster", cluster]]);
  return url;
}

const noAnswer = (message) => ({ verdict: "no answer", message });

// get resolves to the service's document, whatever its status, or else to a refusal of its own.
async function get(route, fields, signal, limitMs) {
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(), Math.min(limitMs, 2 ** 31 - 1)); // a longer delay would fire at once
  let response;
  try {
    response = await fetch(address(route, fields), {
      signal: AbortSignal.any([signal, late.signal]), cache: "no-store", headers: { "Rvobserver-Audience": "page" },
    });
    const body = await response.json();
    if (response.status === 401) return { ...body, message: "You are not signed in any more. Reload the page to sign in." };
    if (response.status === 403 && route === "v1/status") return { ...body, message: `${body.message}. Reload the page to sign in again.` };
    if (body.message || body.clusters) return body;
  } catch {
    if (late.signal.aborted) return noAnswer(`The service has not answered in ${duration(limitMs / 1000)}.`);
  } finally {
    clearTimeout(timer);
  }
  return noAnswer(`The service is unreachable${response ? ` (HTTP ${response.status})` : ""}.`);
}
