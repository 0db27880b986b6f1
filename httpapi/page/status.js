// Showing the status document.

const alarmMeanings = {
  NOSPACE: "A member's database is full, so etcd refuses writes.",
  CORRUPT: "etcd has found that a member's data differs, and refuses writes.",
};

function alarmBanners({ tiers }) {
  return tiers.flatMap((tier) => (tier.alarms ?? []).map((alarm) =>
    el("p", { class: "banner" }, el("strong", {}, `${tierName(tier)} has the alarm ${alarm}.`), ` ${alarmMeanings[alarm] ?? ""}`, whatToDo("rvobserveretcdalarm"))));
}

function lockSection(lock) {
  return el("section", {},
    heading(el("h2", {}, "Lock"), lock.host && el("strong", {}, el("bdi", {}, lock.host)), quiet(`held since ${when(lock.since)}`),
      whatToDo("rvobserverlockheld")),
    quiet(plain(lock.message), "p"));
}

function canarySection(canary) {
  const last = canary.lastSuccess ? `last passed ${when(canary.lastSuccess)}` : "has not passed yet";
  return el("section", {},
    heading(el("h2", {}, "Canary"), badge(canary.verdict ?? "pending"), quiet(`every ${duration(canary.intervalSeconds)}, ${last}`)),
    !canary.ok && quiet(plain(canary.message), "p"));
}

function scrubSection(scrub) {
  const last = scrub.lastSuccess ? `last finished ${when(scrub.lastSuccess)}` : "no run has got through yet";
  const now = scrub.running ? ", running" : scrub.postponed ? `, postponed since ${scrub.postponed}` : "";
  const run = scrub.lastRun ? `Last run ${when(scrub.lastRun)}, took ${duration(scrub.elapsedSeconds ?? 0)} · ` : "";
  return el("section", {},
    heading(el("h2", {}, "Scrub"), badge(scrub.verdict ?? "pending"), quiet(`compares all data every ${duration(scrub.intervalSeconds)}, ${last}${now}`)),
    quiet(run + plain(scrub.message), "p"), ...warnings(scrub.warnings));
}

function eventItem(event, words, ...facts) {
  const line = [when(event.time), event.resourceVersion && `version ${event.resourceVersion}`, ...facts];
  return el("li", { "data-key": event.time },
    heading(...words.filter(Boolean).map(badge), quiet(line.filter(Boolean).join(" · "))), el("p", {}, plain(event.message)));
}

function divergenceItem(d) {
  const facts = [tierName(d), d.members.join(", ")];
  if (d.repaired) return eventItem(d, ["repaired", "had diverged"], ...facts, `repaired ${when(d.repaired)}`);
  const next = el("p", {}, "Keep clients off it, and run rvobserver diff to see what differs.", whatToDo("rvobservermemberdiverged"));
  return fill(eventItem(d, ["diverged"], ...facts), {}, [next]);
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

// faults names all that is wrong, so that two statuses can be compared.
function faults(status) {
  return [
    ...status.tiers.flatMap((tier) => tier.members.filter(isSick).map((m) => `${tierName(tier)} ${m.name} ${m.state}`)),
    ...probeFaults(status),
    ...unhealthy(status),
  ];
}

// summary is the header's words. It says healthy only if nothing on the page says otherwise.
function summary(status) {
  const words = [
    ...unhealthy(status),
    status.healthy && status.tiers.some((tier) => tier.members.some(isSick)) && "degraded",
    ...new Set(status.tiers.flatMap((tier) => tier.alarms ?? [])),
    ...probeFaults(status),
    (status.warnings || status.scrub?.warnings) && "warning",
  ].filter(Boolean);
  return [...(words.length > 0 ? words : ["healthy"]), ...(status.lock ? ["locked"] : [])];
}

function showHealth(...words) {
  show($("health"), ...words.map(badge));
  document.title = [cluster, words.join(", "), "rvobserver"].filter(Boolean).join(" · ");
  document.body.classList.toggle("stale", words[0] === "unknown");
}

function showStatus(status) {
  showHealth(...summary(status));
  $("trouble").hidden = true;
  show($("updated"), `Updated ${when(status.time)}`);
  $("json").href = address("v1/status");
  $("chooser").hidden = status.clusters.length < 2;
  show($("cluster"), ...status.clusters.map((name) => el("option", { value: name }, name)));
  if ($("cluster").value !== cluster) $("cluster").value = cluster;
  show($("alarms"), ...alarmBanners(status));
  show($("warnings"), ...warnings([...status.uncompared ?? [], ...status.warnings ?? []]));
  show($("narrowed"), status.narrowed && el("section", {}, el("h2", {}, "Not covered"), ...status.narrowed.map((text) => quiet(plain(text), "p"))));
  show($("lock"), status.lock && lockSection(status.lock));
  show($("tiers"), ...mergeTiers(status.tiers).map((tier) => tierSection(tier, status)),
    status.tiers.length === 0 && el("section", {}, quiet("No server is watched yet.")));
  show($("canary"), status.canary && canarySection(status.canary));
  show($("scrub"), status.scrub && scrubSection(status.scrub));
  showEvents($("failures"), status.failedChecks.map((check) =>
    eventItem(check, [stopAdvice(check.message), check.verdict], `after ${duration(check.elapsedSeconds)}`)));
  showEvents($("divergences"), status.divergences.map(divergenceItem));
}

function showTrouble(message) {
  showHealth("unknown");
  $("trouble").hidden = false;
  show($("trouble"), plain(message), $("tiers").hasChildNodes() && " What is shown is out of date.",
    message.startsWith("cluster:") ? el("p", {}, el("a", { href: location.pathname }, "Show another cluster")) : " Trying again.");
}

// clearStatus keeps one cluster's facts from standing under another's name.
function clearStatus() {
  for (const id of ["updated", "alarms", "warnings", "narrowed", "lock", "tiers", "canary", "scrub", "failures", "divergences"]) $(id).replaceChildren();
  $("trouble").hidden = true;
  $("json").href = address("v1/status");
  showHealth("unknown");
}
