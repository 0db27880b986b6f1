// Showing the status document.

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

function memberRow(member, tier, scale) {
  // An address that several members share is a balancer's, and reaches no one of them in particular.
  const shared = member.endpoint && tier.members.some((other) => other !== member && other.endpoint === member.endpoint);
  return el("tr", { "data-key": member.name },
    el("td", {}, el("strong", {}, el("bdi", {}, member.name)), !member.voting && quiet(" no vote"),
      quiet(shared ? `through ${member.endpoint}` : member.endpoint, "div")),
    el("td", {}, badge(member.state), " ", quiet(plain(member.message))),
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
  const spare = tier.spare === undefined ? "" : `; ${tier.spare} more may fail`;
  return el("section", { "data-key": tierName(tier) },
    heading(el("h2", {}, tierName(tier)), badge(tier.healthy ? "healthy" : "too few are current"),
      quiet(`${tier.current} of ${tier.total} voters within ${duration(status.maxLagSeconds)}, ${tier.required} required${spare}`)),
    el("table", {},
      el("thead", {}, el("tr", {}, ...columns.map((name) => el("th", {}, name)))),
      el("tbody", {}, ...tier.members.map((member) => memberRow(member, tier, scale)))));
}

function lockSection(lock) {
  return el("section", {},
    heading(el("h2", {}, "Lock"), lock.host && el("strong", {}, el("bdi", {}, lock.host)), quiet(`held since ${when(lock.since)}`)),
    quiet(plain(lock.message), "p"));
}

function canarySection(canary) {
  const last = canary.lastSuccess ? `last passed ${when(canary.lastSuccess)}` : "has not passed yet";
  return el("section", {},
    heading(el("h2", {}, "Canary"), badge(canary.verdict ?? "pending"), quiet(`every ${duration(canary.intervalSeconds)}, ${last}`)),
    !canary.ok && quiet(plain(canary.message), "p"));
}

function scrubSection(scrub) {
  const last = scrub.lastSuccess ? `last finished ${when(scrub.lastSuccess)}` : "has not finished yet";
  const now = scrub.running ? ", running" : scrub.postponed ? `, postponed since ${scrub.postponed}` : "";
  const run = scrub.lastRun ? `Last run ${when(scrub.lastRun)}, took ${duration(scrub.elapsedSeconds ?? 0)} · ` : "";
  return el("section", {},
    heading(el("h2", {}, "Scrub"), badge(scrub.verdict ?? "pending"), quiet(`every ${duration(scrub.intervalSeconds)}, ${last}${now}`)),
    quiet(run + plain(scrub.message), "p"), ...warnings(scrub.warnings));
}

function eventItem(event, words, ...facts) {
  const line = [when(event.time), event.resourceVersion && `version ${event.resourceVersion}`, ...facts];
  return el("li", { "data-key": event.time },
    heading(...words.filter(Boolean).map(badge), quiet(line.filter(Boolean).join(" · "))), el("p", {}, plain(event.message)));
}

function showEvents(list, items) {
  show(list, ...items, items.length === 0 && quiet("None seen.", "li"));
}

// probeFaults are what the status's own "healthy" leaves out.
function probeFaults({ canary, scrub }) {
  return [
    canary?.verdict && !canary.ok && "canary failing",
    scrub?.verdict && scrub.verdict !== "equal" && (scrub.verdict === "diverged" ? "scrub found differences" : "scrub failing"),
  ].filter(Boolean);
}

// unhealthy has a milder word for a status that only lacks a comparison.
function unhealthy({ healthy, uncompared, tiers }) {
  const sound = (tier) => tier.healthy && tier.members.every((member) => member.state !== "diverged");
  if (healthy) return [];
  return [uncompared && tiers.every(sound) ? "not compared" : "unhealthy"];
}

// faults names all that is wrong, so that two statuses can be compared. A pending member has not been tried yet.
function faults(status) {
  const sick = (member) => member.state !== "current" && member.state !== "pending";
  return [
    ...status.tiers.flatMap((tier) => tier.members.filter(sick).map((m) => `${tierName(tier)} ${m.name} ${m.state}`)),
    ...probeFaults(status),
    ...unhealthy(status),
  ];
}

function showHealth(...words) {
  show($("health"), ...words.map(badge));
  document.title = [cluster, words.join(", "), "rvobserver"].filter(Boolean).join(" · ");
  document.body.classList.toggle("stale", words[0] === "unknown");
}

function showStatus(status) {
  const wrong = [...unhealthy(status), ...probeFaults(status)];
  showHealth(...(wrong.length > 0 ? wrong : ["healthy"]));
  $("trouble").hidden = true;
  show($("updated"), `Updated ${when(status.time)}`);
  $("json").href = address("v1/status");
  $("chooser").hidden = status.clusters.length < 2;
  show($("cluster"), ...status.clusters.map((name) => el("option", { value: name }, name)));
  if ($("cluster").value !== cluster) $("cluster").value = cluster;
  show($("warnings"), ...warnings([...status.uncompared ?? [], ...status.narrowed ?? [], ...status.warnings ?? []]));
  show($("lock"), status.lock && lockSection(status.lock));
  show($("tiers"), ...status.tiers.map((tier) => tierSection(tier, status)),
    status.tiers.length === 0 && el("section", {}, quiet("No member is watched yet. Apiservers are watched once a resource is asked about.")));
  show($("canary"), status.canary && canarySection(status.canary));
  show($("scrub"), status.scrub && scrubSection(status.scrub));
  showEvents($("failures"), status.failedChecks.map((check) =>
    eventItem(check, [stopAdvice(check.message), check.verdict], `after ${duration(check.elapsedSeconds)}`)));
  showEvents($("divergences"), status.divergences.map((d) => eventItem(d, ["diverged"], tierName(d), d.members.join(", "))));
}

function showTrouble(message) {
  showHealth("unknown");
  $("trouble").hidden = false;
  show($("trouble"), plain(message), $("tiers").hasChildNodes() && " What is shown is out of date.",
    message.startsWith("cluster:") ? el("p", {}, el("a", { href: location.pathname }, "Show another cluster")) : " Trying again.");
}

// clearStatus keeps one cluster's facts from standing under another's name.
function clearStatus() {
  for (const id of ["updated", "warnings", "lock", "tiers", "canary", "scrub", "failures", "divergences"]) $(id).replaceChildren();
  $("trouble").hidden = true;
  $("json").href = address("v1/status");
  showHealth("unknown");
}
