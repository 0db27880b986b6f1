const refreshMs = 1000;
const patienceMs = 4000;
const $ = (id) => document.getElementById(id);
const tones = {
  healthy: "good", current: "good", observed: "good", equal: "good",
  behind: "warn", timeout: "warn", expired: "warn", unready: "warn",
  pending: "idle", duplicate: "idle", stopping: "idle", waiting: "idle", unknown: "idle",
};
let cluster = new URLSearchParams(location.search).get("cluster") ?? "";

// Everything from the service goes through append, so it stays text.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}
const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const tone = (word) => tones[word] ?? "bad";
const badge = (word) => el("span", { class: `badge ${tone(word)}` }, word);
const quiet = (text, tag = "span") => text && el(tag, { class: "quiet" }, text);
const heading = (...children) => el("div", { class: "heading" }, ...children);
const warnings = (list = []) => list.map((text) => el("p", { class: "warn" }, `Warning: ${text}`));
const tierName = (t) => (t.resource ? `${t.tier} · ${t.resource}` : t.tier);

function when(time) {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}

function duration(seconds) {
  if (seconds === 0) return "0 s";
  if (seconds < 1) return `${Math.ceil(seconds * 1000)} ms`;
  if (seconds < 120) return `${Number(seconds.toFixed(1))} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

// show leaves an unchanged part alone, and one that is being selected to be copied.
function show(node, ...children) {
  const next = fill(node.cloneNode(false), {}, children);
  const selection = getSelection();
  const selected = !selection.isCollapsed && node.contains(selection.anchorNode) && selection.toString() !== "";
  if (!next.isEqualNode(node) && !selected) node.replaceChildren(...next.childNodes);
}

// plot draws on a scale that the tier's members share, with the allowed lag as a dashed line.
function plot(member, scale) {
  const lags = member.recentLagSeconds;
  const x = (i) => 100 - (100 * (lags.length - 1 - i)) / (scale.steps - 1);
  const y = (lag) => 30 - (28 * lag) / scale.top;
  const points = lags.map((lag, i) => `${x(i)},${y(lag)}`).join(" ");
  const label = `Highest recent lag: ${duration(Math.max(0, ...lags))}`;
  return svg("svg", { viewBox: "0 0 100 32", preserveAspectRatio: "none", role: "img", class: tone(member.state) },
    svg("title", {}, label),
    svg("line", { x1: 0, x2: 100, y1: y(scale.allowed), y2: y(scale.allowed) }),
    lags.length > 0 && svg("polygon", { points: `${x(0)},30 ${points} 100,30` }),
    svg("polyline", { points }));
}

function memberRow(member, scale) {
  return el("tr", {},
    el("td", {}, el("strong", {}, el("bdi", {}, member.name)), !member.voting && quiet(" no vote"), quiet(member.endpoint, "div")),
    el("td", {}, badge(member.state), " ", quiet(member.message)),
    el("td", { "data-label": "Position" }, member.resourceVersion ?? "–"),
    el("td", { "data-label": "Lag" }, member.up || member.lagSeconds ? duration(member.lagSeconds) : "–"),
    el("td", {}, plot(member, scale)));
}

function tierSection(tier, status) {
  const series = tier.members.map((m) => m.recentLagSeconds);
  const scale = {
    steps: Math.max(2, ...series.map((lags) => lags.length)),
    top: Math.max(status.maxLagSeconds, ...series.flat()),
    allowed: status.maxLagSeconds,
  };
  const columns = ["Member", "State", "Position", "Lag", `Lag, last ${duration(scale.steps * status.lagStepSeconds)}`];
  return el("section", {},
    heading(el("h2", {}, tierName(tier)), badge(tier.healthy ? "healthy" : "too few are current"),
      quiet(`${tier.current} of ${tier.total} voters within ${duration(status.maxLagSeconds)}, ${tier.required} required`)),
    el("table", {},
      el("thead", {}, el("tr", {}, ...columns.map((name) => el("th", {}, name)))),
      el("tbody", {}, ...tier.members.map((member) => memberRow(member, scale)))));
}

function canarySection(canary) {
  const last = canary.lastSuccess ? `last passed ${when(canary.lastSuccess)}` : "has not passed yet";
  return el("section", {},
    heading(el("h2", {}, "Canary"), badge(canary.verdict ?? "pending"), quiet(`every ${duration(canary.intervalSeconds)}, ${last}`)),
    !canary.ok && quiet(canary.message, "p"));
}

function scrubSection(scrub) {
  const last = scrub.lastSuccess ? `last finished ${when(scrub.lastSuccess)}` : "has not finished yet";
  const now = scrub.running ? ", running" : scrub.postponed ? `, postponed since ${scrub.postponed}` : "";
  return el("section", {},
    heading(el("h2", {}, "Scrub"), badge(scrub.verdict ?? "pending"), quiet(`every ${duration(scrub.intervalSeconds)}, ${last}${now}`)),
    quiet(scrub.message, "p"), ...warnings(scrub.warnings));
}

function showEvents(list, events, describe) {
  const items = events.map((event) => {
    const [word, ...facts] = describe(event);
    const line = [when(event.time), event.resourceVersion && `version ${event.resourceVersion}`, ...facts];
    return el("li", {}, heading(badge(word), quiet(line.filter(Boolean).join(" · "))), el("p", {}, event.message));
  });
  show(list, ...items, items.length === 0 && quiet("None seen.", "li"));
}

function showHealth(word) {
  show($("health"), badge(word));
  document.title = `${word} · rvobserver`;
  document.body.classList.toggle("stale", word === "unknown");
}

function render(status) {
  cluster = status.cluster;
  showHealth(status.healthy ? "healthy" : "unhealthy");
  show($("updated"), `Updated ${when(status.time)}`);
  $("json").href = address("v1/status", {});
  $("chooser").hidden = status.clusters.length < 2;
  show($("cluster"), ...status.clusters.map((name) => el("option", { value: name }, name)));
  if ($("cluster").value !== cluster) $("cluster").value = cluster;
  show($("tiers"), ...warnings(status.warnings), ...status.tiers.map((tier) => tierSection(tier, status)),
    status.tiers.length === 0 && el("section", {}, quiet("No member is watched yet. Apiservers are watched once a resource is asked about.")));
  show($("canary"), status.canary && canarySection(status.canary));
  show($("scrub"), status.scrub && scrubSection(status.scrub));
  showEvents($("failures"), status.failedChecks, (check) => [check.verdict, `after ${duration(check.elapsedSeconds)}`]);
  showEvents($("divergences"), status.divergences, (d) => ["diverged", tierName(d), d.members.join(", ")]);
}

// address is relative, for a proxy that serves the page under a prefix.
function address(route, fields) {
  const url = new URL(route, location.origin + location.pathname);
  url.search = new URLSearchParams(Object.entries({ ...fields, cluster }).filter(([, value]) => value !== ""));
  return url;
}

// get resolves to the service's document, whatever its status, or else to a refusal of its own.
async function get(route, fields, signal) {
  let response;
  try {
    response = await fetch(address(route, fields), { signal, headers: { "Rvobserver-Audience": "page" } });
    const body = await response.json();
    if (response.status === 401) return { ...body, message: "You are not signed in any more. Reload the page to sign in." };
    if (body.message || body.clusters) return body;
  } catch {
    // Said below, like an answer that is not the service's.
  }
  return { verdict: "no answer", message: `The service is unreachable${response ? ` (HTTP ${response.status})` : ""}.` };
}

async function refresh() {
  const asked = cluster;
  const status = await get("v1/status", {}, AbortSignal.timeout(patienceMs));
  if (asked !== cluster) return;
  $("trouble").hidden = Boolean(status.clusters);
  if (status.clusters) return render(status);
  showHealth("unknown");
  show($("trouble"), status.message, $("tiers").hasChildNodes() && " What is shown is out of date.",
    status.message.startsWith("cluster:") ? el("p", {}, el("a", { href: location.pathname }, "Show another cluster")) : " Trying again.");
}

async function keepFresh() {
  await refresh().finally(() => setTimeout(keepFresh, document.hidden ? 10 * refreshMs : refreshMs));
}

let asking = new AbortController();

function forgetAnswer(...placeholder) {
  asking.abort();
  asking = new AbortController();
  $("answer").replaceChildren(...placeholder);
}

async function ask(event) {
  event.preventDefault();
  forgetAnswer(heading(badge("waiting")));
  const { signal } = asking;
  const report = await get("v1/observe", Object.fromEntries(new FormData($("ask"))), signal);
  if (signal.aborted) return;
  const members = (tier) => tier.members.map((m) => el("span", {}, el("bdi", {}, m.name), " ", badge(m.state)));
  $("answer").replaceChildren(
    heading(badge(report.verdict), quiet(when(Date.now()) + (report.elapsedSeconds ? ` · after ${duration(report.elapsedSeconds)}` : ""))),
    el("p", {}, report.message),
    ...warnings(report.warnings),
    ...(report.tiers ?? []).map((tier) => heading(quiet(tierName(tier)), ...members(tier))));
}

$("ask").addEventListener("submit", ask);
// A yes must not stand under a question that it does not answer.
$("ask").addEventListener("input", () => forgetAnswer());
$("cluster").addEventListener("change", () => {
  cluster = $("cluster").value;
  history.replaceState(null, "", address("", {}).search);
  forgetAnswer();
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
keepFresh();
